"""A failure that trying again will not mend."""

from ..bus import DeliveryError


class Refused(DeliveryError):
    """The brokers or librdkafka turned down the settings, so trying again will not help."""
