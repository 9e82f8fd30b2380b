"""The objectives by name. Each is a set of terms, to which every run adds the penalties."""

from selfplay.losses.mirror import Mirror
from selfplay.losses.penalties import Anchor, LegalText, StartingModel
from selfplay.losses.preferences import Dmpo, Dpo, Kto, Sdpo
from selfplay.losses.teaching import Distil, FadingDistil, SelfDistil, Serl, StepOpsd
from selfplay.losses.terms import ClippedGradient, Entropy, PolicyGradient, Prior, Term

Terms = tuple[type[Term], ...]

BONUSES: Terms = (Entropy, Prior)
PENALTIES: Terms = (Anchor, StartingModel, LegalText)
OBJECTIVES: dict[str, Terms] = {
    "reinforce": (PolicyGradient, *BONUSES),
    "ppo": (ClippedGradient, *BONUSES),
    "mirror": (Mirror,),
    "dpo": (Dpo, *BONUSES),
    "dmpo": (Dmpo, *BONUSES),
    "sdpo": (Sdpo, *BONUSES),
    "kto": (Kto, *BONUSES),
    "distil": (Distil,),
    "atod": (PolicyGradient, *BONUSES, FadingDistil),
    "self_distil": (PolicyGradient, *BONUSES, SelfDistil),
    "step_opsd": (PolicyGradient, *BONUSES, StepOpsd),
    "serl": (PolicyGradient, *BONUSES, Serl),
}
