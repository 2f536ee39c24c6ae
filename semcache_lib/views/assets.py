"""The scripts and styles that charts need, in the site and in JupyterLab."""

from pathlib import Path


def asset(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text("utf-8")
