"""Private: the trained models that ship, one folder each."""

from pathlib import Path

FOLDER = Path(__file__).parent
DEFAULT = "default"
