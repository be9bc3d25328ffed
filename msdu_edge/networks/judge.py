"""The judge: from the readings at a picture's sites, and the map there, to one answer.

Radii are logarithms throughout. Rules fade in over a span, so that answers do not jump.
"""

import math

import torch
from torch import Tensor, nn

from msdu_edge.frames.sites import MOST_SITES
from msdu_edge.model.parts import READINGS, VERDICTS, Picture

# The radius over which a picture is blurred, by the square root of its area. Both are in pixels.
LIMITS = {50: 1.9, 330: 2.25, 900: 2.4, 1440: 3.0, 2450: 5.0, 4000: 8.0}
SETTINGS = {
    "least_evidence": 1.0,  # sure sites of a full grid, under which the verdict is unknown
    "least_marked": 2.0,  # sites of a full grid, under which the score fades: one may be a fluke
    "most_missed": 0.35,  # of the sites; a frame in which more read as blurred is not sharp
    "least_doubt": 0.2,  # added to each site's, so that none outweighs the rest
    "caption_weight": 0.3,  # of a site inside the rim that looks like a caption
    "sharpest_share": 0.25,  # of the weight, which the radius describes
    "streaked_share": 0.7,  # the same under motion, which leaves crisp the edges along its path
    "band": 0.6,  # how far from the sharpest sites another is taken to share their blur
    "subject_slack": 1.3,  # multiplies the limit for a subject against a softer background
    "all_marked": 0.45,  # multiplies it where the mapper finds nothing sharp
    "cause_from": 0.75,  # of the limit
    "motion_from": 0.3,  # a mean chance; under a half, as a compact shake looks like defocus
}
SHARP_UP_TO, MOST_PARTIAL = 0.15, 0.96  # scores
NEARLY_ALL, ALL = (0.82, 0.95), (0.88, 0.97)  # shares of the sites that the map marks
STREAKED = (0.3, 0.6)  # shares of the weight that motion has blurred
SEEN_BLUR = (math.log(1.2), math.log(2.0))
GLOW, GLOW_WEIGHT = (math.log(20), math.log(30)), 0.25  # so smooth a place may be only glare
SURE = (0.9, 0.5)  # likely errors of the radius's logarithm
SMALL_FOR_THE_MAPPER = (150.0, 300.0)  # sizes; it sees little but mirror images in a small picture
LARGE_FOR_THE_MAPPER = (600.0, 1400.0)  # sizes; shrinking a large one hides its fine detail
RIM_FROM = 4  # cells along each axis


def _ramp(value: Tensor, start: float, end: float) -> Tensor:
    """0 at `start`, 1 at `end`, and level beyond them."""
    return ((value - start) * (1 / (end - start))).clamp(0, 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(-1, keepdim=True) / (weights.sum(-1, keepdim=True) + 1e-6)


class Judge(nn.Module):
    """Computes `parts.JUDGE`. Its limits and settings are buffers, which checkpoints keep."""

    sizes: Tensor
    limits: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("sizes", torch.tensor(list(LIMITS), dtype=torch.float32))
        self.register_buffer("limits", torch.tensor(list(LIMITS.values())))
        for name, value in SETTINGS.items():
            self.register_buffer(name, torch.tensor(value))

    def forward(self, readings: Tensor, marked: Tensor, picture: Tensor) -> Tensor:
        setting = self.get_buffer
        site = {name: readings[:, :, index] for index, name in enumerate(READINGS)}
        fact = {name: picture[:, index : index + 1] for index, name in enumerate(Picture._fields)}
        used, seen, sure, weight, is_known = self._weigh(site, fact["rows"], fact["columns"])
        # Where there is no site or no map, `marked` may hold anything.
        soft = torch.where(used * fact["has_map"] > 0, marked, -30.0).sigmoid()
        share = _mean(soft, sure)

        # Where the map finds a subject, its sites may lower the radius.
        has_streak = _ramp(site["radius"], *SEEN_BLUR) - _ramp(site["radius"], *GLOW)
        streaked = _mean(site["motion"].sigmoid() * has_streak, weight)
        more = _ramp(streaked, *STREAKED) * (setting("streaked_share") - setting("sharpest_share"))
        shares = setting("sharpest_share") + more[:, None] * torch.tensor([[1.0], [0.0]])
        weights = torch.stack([weight, weight * (1 - soft)], 1)
        pooled = self._sharpest(site["radius"], weights, shares)
        all_marked = _ramp(share, *NEARLY_ALL)
        has_subject = (1 - _ramp(share, *ALL)) * _ramp(share, 0.1, 0.3)
        radius = pooled[:, 0] + has_subject * (pooled[:, 1] - pooled[:, 0]).clamp(max=0)

        # The map moves the limit. A region's is its frame's, which may have missed it.
        usual = self._limit(fact["size"])
        stands_out = has_subject * _ramp(_mean(site["radius"], weight * soft) - radius, 0.3, 0.8)
        trust = _ramp(fact["size"], *SMALL_FOR_THE_MAPPER) * (1 - 0.5 * fact["is_region"])
        trust = trust * (1 - 0.25 * _ramp(fact["size"], *LARGE_FOR_THE_MAPPER))
        limit = usual + stands_out * setting("subject_slack").log()
        limit = limit + all_marked * trust * setting("all_marked").log()
        limit = torch.minimum(limit, fact["highest_limit"].log())
        is_blurred = is_known * (radius > limit).float()
        in_focus = is_known - is_blurred

        # The gauge overrules the map in a region, and in a frame where that finds nothing sharp.
        crisp = _ramp(site["radius"] - limit, 0.3, 0)
        crisp = torch.where(weight > 0, crisp, _mean(crisp, weight))
        cleared = (
            crisp * in_focus * torch.maximum(fact["is_region"], (share > MOST_PARTIAL).float())
        )
        counted = soft * (1 - cleared)
        enough = setting("least_marked") / MOST_SITES * fact["rows"] * fact["columns"] + 1e-6
        fading = ((counted * seen).sum(1, keepdim=True) / enough).clamp(max=1)
        # Under a crisp timestamp, the mapper can take a frame that is mostly haze for a sharp one.
        over = _ramp(site["radius"] - usual, 0, 0.3) - _ramp(site["radius"], *GLOW)
        over = _mean(over, seen) * (1 - fact["is_region"])
        least = 2 * SHARP_UP_TO * _ramp(over - setting("most_missed"), 0, 0.2)
        blurred_share = torch.maximum(fading * _mean(counted, seen), least)
        score = is_blurred + in_focus * blurred_share.clamp(max=MOST_PARTIAL)
        floor = is_blurred * (0.6 + 0.4 * _ramp(radius - limit, 0, 0.3))

        verdict = (
            VERDICTS.index("partial") * in_focus * (score > SHARP_UP_TO).float()
            + VERDICTS.index("blurred") * is_blurred
            + VERDICTS.index("unknown") * (1 - is_known)
        )
        has_cause = is_blurred + in_focus * (radius > usual + setting("cause_from").log()).float()
        is_motion = (_mean(site["motion"].sigmoid(), weight) > setting("motion_from")).float()
        cause = has_cause * (1 + is_motion)  # its place in `CAUSES`
        return torch.cat([verdict, score, radius.exp(), cause, floor, cleared], 1)

    def _weigh(self, site: dict[str, Tensor], rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        """Which sites exist, show detail and are sure; their weights; and if they suffice."""
        index, count = torch.arange(MOST_SITES, dtype=torch.float32), rows * columns
        used, row = (index < count).float(), torch.floor((index + 0.5) / columns.clamp(min=1))
        column = index - row * columns
        on_the_rim = (row * (rows - 1 - row) * column * (columns - 1 - column) < 0.5).float()
        on_the_rim = on_the_rim * (torch.minimum(rows, columns) > RIM_FROM - 0.5).float()
        caption, doubt = site["caption"].sigmoid(), site["doubt"].exp()
        # A timestamp says nothing of the lens. Further in, such text may well be the subject.
        seen = used * _ramp(site["detail"].sigmoid(), 0.5, 1)
        seen = seen * (1 - on_the_rim * _ramp(caption, 0.05, 0.4))
        weight = seen * (1 - (1 - self.get_buffer("caption_weight")) * caption)
        weight = weight / (doubt * doubt + self.get_buffer("least_doubt") ** 2)
        weight = weight * (1 - (1 - GLOW_WEIGHT) * _ramp(site["radius"], *GLOW))
        sure = seen * _ramp(doubt, *SURE)
        needed = self.get_buffer("least_evidence") / math.sqrt(MOST_SITES) * count.sqrt()
        return used, seen, sure, weight, (sure.sum(1, keepdim=True) > needed).float()

    def _sharpest(self, radius: Tensor, weights: Tensor, shares: Tensor) -> Tensor:
        """The radius of the sharpest N×K×1 shares of N×K×sites weights, as N×K×1."""
        radius = radius[:, None]
        ranked = radius + torch.arange(MOST_SITES) * 1e-5  # ties go by index
        sharper = (weights[:, :, None] * (ranked < ranked.transpose(1, 2)).float()[:, None]).sum(3)
        wanted = shares * weights.sum(2, keepdim=True)
        taken = torch.minimum((wanted - sharper).clamp(min=0), weights)
        # The lowest of noisy readings are too low, so those near them are averaged in.
        distance = (radius - _mean(radius, taken)) / self.get_buffer("band")
        return _mean(radius, taken + 3 * weights * torch.exp(-distance * distance))

    def _limit(self, size: Tensor) -> Tensor:
        """`limits`, joined by straight lines between logarithms."""
        sizes, limits = self.sizes.log(), self.limits.log()
        along = ((size.clamp(min=1).log() - sizes[:-1]) / (sizes[1:] - sizes[:-1])).clamp(0, 1)
        return limits[0] + (along * (limits[1:] - limits[:-1])).sum(1, keepdim=True)
