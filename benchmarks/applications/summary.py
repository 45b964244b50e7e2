"""Speeds over a peer, summed up for the tuning kinds, the test kinds and both."""

from benchmarks.applications.catalogue import Entry
from benchmarks.harness import SPEED_COLUMNS, print_header, print_row, speed_summary


def print_summary(title: str, speeds: dict[Entry, float]) -> None:
    print_header(title, *SPEED_COLUMNS)
    splits = [split for split in ("tuning", "test") if any(entry.split == split for entry in speeds)]
    for split in splits:
        print_row(f"{split} kinds", *speed_summary([speed for entry, speed in speeds.items() if entry.split == split]))
    if len(splits) > 1:
        print_row("all", *speed_summary(list(speeds.values())))
