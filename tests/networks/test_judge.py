"""The judge's rules, on readings that are made up."""

import math

import numpy as np
import pytest
import torch

from msdu_edge.conversion.tracing import judge_cases
from msdu_edge.model.parts import NO_LIMIT, Answer, Picture
from msdu_edge.networks.judge import Judge

FULL_HD = Picture(6, 6, 1440, NO_LIMIT, True, False)
CELLS = np.arange(36).reshape(6, 6)


def site(radius, doubt=0.2, motion=-9, caption=-9, detail=9):
    return [math.log(radius), math.log(doubt), motion, caption, detail]


def judged(usual, odd=None, places=(), marked=-9.0, odd_marked=None, picture=FULL_HD):
    readings, logits = torch.tensor([usual] * 36), torch.full((36,), marked)
    for place in np.ravel(places):
        readings[place] = torch.tensor(odd)
        logits[place] = marked if odd_marked is None else odd_marked
    output = Judge()(readings[None], logits[None], torch.tensor([picture], dtype=torch.float32))
    return Answer.of(output[0].numpy(), picture)


@pytest.mark.parametrize(("size", "limit"), [(330, 2.25), (1440, 3), (4000, 8), (9000, 8)])
def test_the_limit_follows_the_size_and_fine_caps_it(size, limit):
    for highest in (NO_LIMIT, 2.5):
        picture, edge = FULL_HD._replace(size=size, highest_limit=highest), min(limit, highest)
        verdicts = [judged(site(edge * factor), picture=picture).verdict for factor in (0.98, 1.02)]
        assert verdicts == ["sharp", "blurred"]


def test_a_caption_on_the_rim_counts_for_nothing():
    crisp = site(0.5, 0.05, caption=9)
    assert judged(site(4), crisp, CELLS[0]).radius == pytest.approx(4, 1e-3)
    assert judged(site(4, 1, detail=-9), crisp, CELLS[-1]).verdict == "unknown"
    assert judged(site(4, 1, detail=-9), crisp, CELLS[2]).verdict == "sharp"


def test_doubt_alone_makes_a_picture_unknown():
    assert [judged(site(9, doubt)).verdict for doubt in (0.4, 1)] == ["blurred", "unknown"]


def test_a_small_subject_that_the_map_finds_sets_the_radius():
    answer = judged(site(12), site(1), CELLS[2:4, 2:4], marked=9.0, odd_marked=-9.0)
    assert (answer.verdict, answer.floor) == ("partial", 0)
    assert (answer.radius, answer.score) == pytest.approx((1, 32 / 36), rel=0.3)


def test_edges_along_a_streak_do_not_hide_it_but_a_subject_in_a_pan_is_kept():
    streak, along, third = site(5, motion=9), site(1.5, motion=9), CELLS[:, 2:4]
    assert judged(streak, along, third).verdict == "blurred"
    assert judged(site(5), site(1.5), third).verdict != "blurred"
    assert judged(streak, along, CELLS[2:4, 2:4], 9.0, -9.0).verdict == "partial"


def test_glare_does_not_outvote_a_sharp_corner_but_heavy_blur_alone_is_measured():
    glare = site(35, motion=9)
    assert judged(glare, site(0.7), CELLS[4:, 4:]).verdict == "sharp"
    assert judged(glare).radius == pytest.approx(35, 1e-3)


def test_crisp_sites_clear_a_map_that_marks_everything():
    answer = judged(site(0.6), marked=9.0)
    assert answer.verdict == "sharp" and (answer.cleared > 0.999).all()


def test_any_input_gives_an_answer_that_agrees_with_itself():
    readings, marked, pictures = judge_cases(2000, seed=1)
    marked[pictures[:, Picture._fields.index("has_map")] == 0] = np.nan
    output = Judge()(*map(torch.from_numpy, (readings, marked, pictures))).numpy()
    verdict, score, radius, cause, floor = output[:, :5].T
    assert np.isfinite(output).all() and (radius > 0).all() and set(verdict) == {0, 1, 2, 3}
    np.testing.assert_array_equal(verdict == 2, score >= 0.97)
    np.testing.assert_array_equal(verdict == 2, floor > 0.5)
    np.testing.assert_array_equal(verdict == 1, (score > 0.15) & (score < 0.97))
    assert cause[verdict == 2].all() and not cause[verdict == 3].any()


def test_one_marked_site_does_not_make_a_plain_frame_partial():
    plain, textured = site(1, detail=-9), site(0.6)
    readings = torch.tensor([textured] * 5 + [plain] * 31)[None]
    picture = torch.tensor([FULL_HD], dtype=torch.float32)
    one, two = (
        Answer.of(
            Judge()(readings, 18.0 * (torch.arange(36) < n)[None] - 9, picture)[0].numpy(), FULL_HD
        )
        for n in (1, 2)
    )
    assert (one.verdict, two.verdict) == ("sharp", "partial")
    assert two.score == pytest.approx(2 / 5, abs=0.01)


def test_a_frame_whose_sites_mostly_read_as_blurred_is_not_sharp_whatever_the_map():
    answers = [judged(site(0.6), site(6, 0.5), CELLS[:rows]) for rows in (2, 4)]
    assert [one.verdict for one in answers] == ["sharp", "partial"]
