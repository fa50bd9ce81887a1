"""Methods as named presets of the one bi-level step."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Method:
    """Which regularisers are on when their strengths are left unset."""

    beta_decay: bool = False
    flooding: bool = False


METHODS = {
    "darts": Method(),
    "darts-flooding": Method(flooding=True),
    "beta-darts": Method(beta_decay=True),
    "beta-darts++": Method(beta_decay=True, flooding=True),
}
