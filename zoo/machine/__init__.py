"""The machine that zoo runs on: its cores, threads, processes, signals and clocks."""
