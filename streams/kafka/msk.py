"""Amazon MSK's IAM login: OAUTHBEARER, with a token that is signed with the process's AWS credentials."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from .errors import Refused

MECHANISM: Final = "AWS_MSK_IAM"

_REGION = "sasl.aws.region"
_SHARED_FOR_S = 60


def iam_region(options: Mapping[str, Any]) -> str | None:
    """None unless the options ask for IAM."""
    if MECHANISM not in (options.get("sasl.mechanism"), options.get("sasl.mechanisms")):
        return None
    if not options.get(_REGION) or str(options.get("security.protocol")).upper() != "SASL_SSL":
        raise Refused(f"{MECHANISM} needs the Kafka options {_REGION}, and security.protocol SASL_SSL")
    return str(options[_REGION])


def iam_token(region: str) -> tuple[str, float]:
    """A token and when it expires, in seconds. Clients share it, since finding credentials can take a request."""
    return _sign(region, time.time() // _SHARED_FOR_S)


def for_librdkafka(options: Mapping[str, Any]) -> Mapping[str, Any]:
    if (region := iam_region(options)) is None:
        return options
    # Of a failure in the callback, librdkafka would say only that no token came.
    iam_token(region)
    others = {name: value for name, value in options.items() if name not in (_REGION, "sasl.mechanisms")}
    return others | {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": lambda _: iam_token(region)}


@lru_cache(maxsize=4)
def _sign(region: str, _minute: float) -> tuple[str, float]:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped]
    except ImportError:
        raise Refused(f"{MECHANISM} needs the msk extra: pip install 'holdback[msk]'") from None
    try:
        token, expires_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except Exception as error:
        # The signer does not check that it found credentials.
        cause = "none were found" if isinstance(error, AttributeError) else str(error)
        raise Refused(
            f"{MECHANISM} needs AWS credentials, from the environment, a profile or a role: {cause}"
        ) from None
    return token, expires_ms / 1000
