"""The `zoo` command. Each command imports what it needs when it runs, so that help is instant."""

import errno
import io
import os
import signal
import sys

import click

from data_prep.errors import UserError
from zoo.cli import (
    evaluating,
    housekeeping,
    inspecting,
    probe,
    recipes,
    runs,
    scoring,
    sweep,
    tracking,
    training,
    using,
)
from zoo.machine.signals import stopping_signals
from zoo.terminal.formatting import escape_controls

_INTERRUPTED = 130
_WAYS_OUT = {
    errno.EACCES: "use a folder and files that you may write and read",
    errno.EPERM: "use a folder and files that you may write and read",
    errno.EROFS: "use a folder that you may write in",
}


class _InOrder(click.Group):
    """A group whose help lists the commands in the order that they were added."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="keras-lm-zoo")
def cli() -> None:
    """Train, compare and export language models. Start with `zoo run auto`.

    RUN is a run's name, its folder, its MLflow id or the start of it, `latest`, or a trained
    model such as zoo:shakespeare.
    """


for command in (
    recipes.ls,
    recipes.show,
    recipes.cp,
    training.run,
    training.resume,
    sweep.sweep,
    runs.runs,
    runs.compare,
    housekeeping.rm,
    tracking.ui,
    tracking.sync,
    evaluating.evaluate,
    scoring.score,
    using.generate,
    using.export,
    inspecting.neighbors,
    inspecting.inspect,
    probe.probe,
    training.prepare,
    housekeeping.cache,
    housekeeping.doctor,
):
    cli.add_command(command)


def main() -> None:
    for number in stopping_signals():
        signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows, a file or a pipe would get the old code page.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = cli.main(standalone_mode=False, prog_name="zoo")
        sys.stdout.flush()
    except (click.Abort, KeyboardInterrupt):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(_INTERRUPTED)  # without waiting for a step or a compiler to finish
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    except click.ClickException as error:
        code = _fail(f"{' '.join(error.format_message().split())} See --help.", error.exit_code)
    except UserError as error:
        code = _fail(str(error))
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        message = error.strerror or str(error)
        if error.filename:
            message = f"{error.filename}: {message}"
        if way_out := _way_out(error):
            message += f": {way_out}"
        code = _fail(message)
    except MemoryError:
        code = _fail("out of memory: use a smaller model or text")
    sys.exit(code)


def _way_out(error: OSError) -> str | None:
    """Returns what the user can do about the error, if that is known."""
    from zoo.api.messages import advice_if_disk_is_full

    if advice := advice_if_disk_is_full(error):
        return f"{advice}; a run then goes on with `zoo resume`"
    return _WAYS_OUT.get(error.errno or 0)


def _fail(message: str, code: int = 1) -> int:
    print(f"Error: {escape_controls(message)}", file=sys.stderr)
    return code
