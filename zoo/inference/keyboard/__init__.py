"""Suggesting words as someone types. zoo/exports/web/zoo.js does the same in JavaScript."""
