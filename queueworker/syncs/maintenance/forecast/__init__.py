"""What the coming nights will bring, found by playing them on a copy of the cluster."""

from .outcome import forecast, of_one_profile, zone_of
from .sharing import latest, recent
from .trying import try_out
from .words import in_brief, in_words
