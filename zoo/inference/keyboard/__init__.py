"""Suggesting words as someone types. zoo/exports/web/model.js does the same in JavaScript."""
