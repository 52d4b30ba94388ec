"""From events and a script's calls to the timeline and the constants that engines get."""

import random
import re

import numpy as np
import pytest
from support import AVERAGING, run, scenario

from netsim import ScenarioError
from netsim.api import prepare
from netsim.randomness import Stream, uniform
from netsim.units import LONGEST, NEVER, SECOND

SLOTS = {"deadline": "10ms"}


def setup_of(events=(), agents=4, **tables):
    return prepare(scenario(agents, **(AVERAGING | tables), events=list(events)), {}).setup


def cut_at(setup, second):
    outages = [
        each for each in setup.timeline.outages if each.window.start <= second * SECOND < each.window.end
    ]
    return {link for each in outages for link in zip(setup.source[each.links], setup.target[each.links])}


def test_downs_and_ups_in_any_order_leave_down_what_a_replay_does():
    draw, ring = random.Random(0), [(k, (k + step) % 4) for k in range(4) for step in (1, 3)]
    events, down, expected = [], set(), []
    for second in range(200):
        links = draw.sample(ring, draw.randint(1, 4))
        action = "up" if down & set(links) and draw.random() < 0.6 else "down"
        down = down - set(links) if action == "up" else down | set(links)
        events.append({action: links, "one_way": True, "at": f"{second}s"})
        expected.append(down)
    draw.shuffle(events)
    setup = setup_of(events)
    assert [cut_at(setup, second + 0.5) for second in range(200)] == expected


def test_a_restart_ends_only_the_crashes_begun_by_then():
    events = [{"crash": 0, "at_iteration": k} for k in (9, 5, 2)] + [{"restart": [0, 1], "at_iteration": 5}]
    downtimes = setup_of(events, sync=SLOTS).timeline.downtimes
    assert [(each.window.after, each.window.through) for each in downtimes] == [
        (9, NEVER),
        (5, NEVER),
        (2, 5),
    ]


def test_after_a_passing_relief_only_what_was_dead_dies_again():
    events = [
        {"loss": 1, "between": [0, 1]},
        {"loss": 1, "between": [2, 3], "at": "9s"},
        {"loss": 0.1, "at": "1s", "until": "2s"},
    ]
    setup = setup_of(events)
    assert [cut_at(setup, second) for second in (0.5, 1.5, 2.5)] == [
        {(0, 1), (1, 0)},
        set(),
        {(0, 1), (1, 0)},
    ]


@pytest.mark.parametrize(("uptime", "downtime"), [(1, 0.2), (50, 1), (0.5, 365 * 24 * 3600)])
def test_churn_takes_each_agents_addressed_draws_in_turn(uptime, downtime):
    expected, end = [], 21 * SECOND
    for agent in range(30):
        draws = iter(-np.log(uniform(1, Stream.CHURN, 0, agent, np.arange(200))))
        back = SECOND
        while (start := back + round(next(draws) * (uptime * SECOND))) < end:
            back = min(start + 1 + round(next(draws) * (downtime * SECOND)), end)
            expected.append((agent, start, back))
    churn = {"uptime": f"{uptime}s", "downtime": f"{downtime}s"}
    downtimes = setup_of([{"churn": churn, "at": "1s", "lasts": "20s"}], 30).timeline.downtimes
    assert expected
    assert [(each.agent, each.window.start, each.window.end) for each in downtimes] == expected


def test_the_share_that_goes_missing_is_that_of_the_worst_change():
    network = {"loss": 0.1, "links": [{"from": 0, "loss": 0.3}]}
    events = [
        {"between": [0, 1], "loss": 0.2},
        {"between": [2, 3], "latency": "10ms", "jitter": "5ms", "burst": 4},
        {"loss": 0.9, "lasts": "1s"},
    ]
    constants = setup_of(events, network=network, sync=SLOTS).constants
    assert constants.missing == pytest.approx(1 - (2 * 0.7 + 4 * 0.9 + 2 * 0.9 / 2) / 8, abs=0.005)
    assert constants.burst == pytest.approx(4)


def test_the_default_interval_is_one_that_a_stored_scenario_can_give():
    assert setup_of(method={"name": "push-sum"}, compute={"gradient": "8000h"}).measure_interval == LONGEST


def test_a_wide_spread_of_costs_does_not_multiply_the_measurements():
    compute = {"gradient": "1ms", "jitter": "1s"}
    assert 5 <= len(run(scenario(4, 100, method={"name": "asy-sonata"}, compute=compute)).metrics) <= 20


def scripted(call):
    async def script(run):
        call(run)

    tables = {"sync": SLOTS, "network": {"latency": "1ms"}, "compute": {"gradient": "1ms"}}
    return scenario(4, 6, **AVERAGING, **tables, script=script)


@pytest.mark.parametrize(
    ("call", "event"),
    [
        (lambda run: run.partition(range(2)), {"partition": [[0, 1]]}),
        (lambda run: run.partition({0}, np.arange(1, 3)), {"partition": [[0], [1, 2]]}),
        (lambda run: run.down(), {"down": "all"}),
        (lambda run: run.hold(links=[(0, 1)], one_way=True), {"hold": [[0, 1]], "one_way": True}),
        (lambda run: run.crash(np.int64(2), lasts="20ms"), {"crash": [2], "lasts": "20ms"}),
        (lambda run: run.slow(1, 2, factor=30), {"slow": [1, 2], "factor": 30}),
        (lambda run: run.network(loss=0.5, to=1, at="9ms"), {"network": {"loss": 0.5, "to": 1}, "at": "9ms"}),
        (
            lambda run: run.churn(uptime="20ms", downtime="9ms", lasts="1s"),
            {"churn": {"uptime": "20ms", "downtime": "9ms"}, "lasts": "1s"},
        ),
    ],
)
def test_a_scripts_call_is_the_event_of_that_name(call, event):
    called, written = run(scripted(call)), run(scripted(lambda run: None) | {"events": [event]})
    assert called.summary["faults"] == written.summary["faults"] != []
    assert called.summary["messages"] == written.summary["messages"]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda run: run.crsh(1), "Did you mean 'crash'?"),
        (lambda run: run.crash(), "crash needs its agents"),
        (lambda run: run.crash(9), "script.crash: there is no agent 9"),
        (lambda run: run.crash(1, stat="lost"), "Did you mean 'state'?"),
        (lambda run: run.network(loss="150%"), "loss: '150%' is not between 0 and 100%"),
        (lambda run: run.network(los="5%"), "Did you mean 'loss'?"),
        (lambda run: run.join(1), "must know of `join` in advance"),
    ],
)
def test_a_bad_call_fails_the_run_and_gives_the_mend(call, said):
    summary = run(scripted(call)).summary
    assert summary["status"] == "failed"
    assert said in summary["message"]


@pytest.mark.parametrize(
    ("event", "said"),
    [
        ({"at": "1s"}, "but has none"),
        ({"crash": 0, "down": "all"}, "but has crash and down"),
        ({"crash": 0, "factor": 2}, "factor applies to slow, and not to crash"),
        ({"heal": True, "lasts": "1s"}, "heal happens at one moment"),
        ({"leave": 0, "until": "1s"}, "leave happens at one moment"),
        ({"churn": {"uptime": "1s", "downtime": "1s"}}, "needs an end"),
        ({"link_share": 0.5, "at": "1s"}, "use at_iteration"),
        ({"loss": "150%"}, "events.0.loss: '150%'"),
        ({"down": [[0, -1]]}, "events.0.down.0.1: must be greater than or equal to 0"),
        ({"crash": -1}, "events.0.crash: must be greater than or equal to 0"),
    ],
)
def test_an_event_that_breaks_its_actions_rules_is_refused(event, said):
    with pytest.raises(ScenarioError, match=re.escape(said)):
        setup_of([event])
