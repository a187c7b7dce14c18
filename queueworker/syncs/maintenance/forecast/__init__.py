"""What the coming nights will bring, found by playing them on a copy of the cluster."""

from .outcome import forecast, of_one_profile
from .sharing import recent, share
from .trying import try_out
from .words import in_words
