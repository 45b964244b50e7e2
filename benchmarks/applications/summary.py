"""Speeds over a peer, summed up for each split and for all."""

from benchmarks.applications.catalogue import Entry
from benchmarks.harness import SPEED_COLUMNS, print_header, print_row, speed_summary


def print_summary(title: str, speeds: dict[Entry, float]) -> None:
    print_header(title, *SPEED_COLUMNS)
    splits = list(dict.fromkeys(entry.split for entry in speeds))
    for split in splits:
        print_row(f"{split} kinds", *speed_summary([speed for entry, speed in speeds.items() if entry.split == split]))
    if len(splits) > 1:
        print_row("all", *speed_summary(list(speeds.values())))
