"""Whether a node may go on. guards.py has our own rules, and transitions.py judges the file's checks."""

from .guards import CORDON, MOST_ORDERS, PAUSE, Deed, hold_before, holds_before
from .situation import Inputs, Situation
from .transitions import Ruling, judge, note_answers, noted_answers
