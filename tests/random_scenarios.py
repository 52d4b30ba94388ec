"""Seeded random scenarios: small problems on networks with any mixture of faults."""

import random

from support import AVERAGING, scenario

LAWS = ("constant", "uniform", "normal", "exponential", "log-normal", "pareto")


def link_settings(draw):
    latency = draw.choice([0, 1, 3, 10])
    settings = {"latency": f"{latency}ms"}
    if latency and draw.random() < 0.7:
        settings |= {"jitter": f"{latency / 2}ms", "distribution": draw.choice(LAWS)}
    chances = {"loss": 0.6, "duplicate": 0.2, "reorder": 0.2, "corrupt": 0.2}
    settings |= {key: draw.choice([0.05, 0.3]) for key, chance in chances.items() if draw.random() < chance}
    if "loss" in settings and draw.random() < 0.4:
        settings["burst"] = draw.choice([2, 8])
    if draw.random() < 0.25:
        settings |= {"bandwidth": draw.choice(["30kbit", "1Mbit"]), "queue": draw.choice([1, 1000])}
    if draw.random() < 0.2:
        settings["ordered"] = True
    return settings


def window(draw, deadline, may_be_endless=False, by_iteration=True):
    if by_iteration and draw.random() < 0.35:
        start = draw.randrange(12)
        ends = [{"lasts": f"{draw.randint(1, 60)}ms"}] + [
            {"until_iteration": start + draw.randint(1, 8)}
        ] * deadline
        return {"at_iteration": start} | ({} if may_be_endless else draw.choice(ends))
    start = draw.randrange(120)
    return {"at": f"{start}ms"} | ({} if may_be_endless else {"until": f"{start + draw.randint(1, 90)}ms"})


def link_event(draw, agents, deadline, endless=False):
    first = draw.randrange(agents - 1)
    links = draw.choice(["all", [[first, first + 1]]])
    kind = draw.choice(["partition", "down", "hold", "network", "link_share", "graphs"])
    if kind in ("link_share", "graphs"):
        path = [[k, k + 1] for k in range(agents - 1)]
        return {
            kind: 0.7 if kind == "link_share" else [path[::2], path[1::2]],
            "at_iteration": draw.randrange(9),
        }
    value = {"partition": [list(range(first + 1))], "network": link_settings(draw)}.get(kind, links)
    event = {kind: value} | window(draw, deadline and kind != "hold", endless)
    return event | ({"one_way": True} if kind in ("down", "hold") and draw.random() < 0.3 else {})


def exact_on_array(seed):
    """One that all three engines can run."""
    draw = random.Random(seed)
    agents = draw.randint(2, 7)
    tables = {"seed": seed, "network": link_settings(draw), "sync": {}, "compute": {}}
    tables["measure"] = {"every": draw.choice([1, 4, 10])}
    method = draw.choice(["diging", "atc-tracking", "dgd", "mudag", "average"])
    tables |= AVERAGING if method == "average" else {"method": {"name": method}}
    if method == "mudag":
        tables["method"] |= {"mix_rounds": 3, "mixer": "gossip"}
    if deadline := draw.random() < 0.5:
        policy = draw.choice(["reconcile", "reconcile", "self", "last", "zero"])
        tables["sync"] = {"deadline": f"{draw.choice([3, 8, 12])}ms", "on_missing": policy}
    elif draw.random() < 0.3:
        tables["sync"]["retry"] = "4ms"
    if draw.random() < 0.3:
        tables["sync"] |= {"barrier": "global", "every": draw.randint(1, 3), "barrier_latency": "2ms"}
    if draw.random() < 0.15:
        tables["network"]["agent_bandwidth"] = "200kbit"
    if draw.random() < 0.3:
        tables["network"]["links"] = [{"from": 0} | link_settings(draw)]
    tables["events"] = [link_event(draw, agents, deadline) for _ in range(draw.choice([0, 1, 1, 3]))]
    if draw.random() < 0.5:
        tables["compute"] = {"gradient": "2ms"}
        if not deadline:
            tables["compute"] |= {"jitter": "1ms", "distribution": draw.choice(LAWS), "slowdown": [1, 3]}
            tables["events"].append({"slow": [0]} | window(draw, True))
    return scenario(agents, 20, draw.choice(["ring", "path", "complete"]), **tables)


def agent_event(draw, agents, deadline, rounds, stale):
    agent, state = [draw.randrange(agents)], "kept" if stale else draw.choice(["kept", "lost"])
    kind = draw.choice(["crash", "crash", "slow", "join", "churn"] + ["leave"] * (not stale))
    if kind == "crash":
        return {"crash": agent, "state": state} | window(draw, deadline and rounds, draw.random() < 0.15)
    if kind == "churn":
        return {"churn": {"uptime": "60ms", "downtime": "15ms"}, "until": "200ms", "state": state}
    if kind == "slow":
        return {"slow": agent, "factor": draw.choice([3, 50])} | window(draw, True, draw.random() < 0.3)
    by_time = not rounds or ((deadline or kind == "leave") and draw.random() < 0.5)
    return {kind: agent} | (
        {"at": f"{draw.randint(1, 90)}ms"} if by_time else {"at_iteration": draw.randint(1, 9)}
    )


def scripted(draw, agents, stale):
    first = draw.randrange(agents - 1)
    steps = [draw.choice(["partition", "hold", "down", "crash", "network"]) for _ in range(3)]
    pauses = [f"{draw.randint(1, 40)}ms" for _ in range(6)]
    state, settings = "kept" if stale else draw.choice(["kept", "lost"]), link_settings(draw)

    async def script(run):
        await run.until(lambda metrics: metrics["iteration"] >= 2)
        for step, before, during in zip(steps, pauses, pauses[3:]):
            await run.sleep(before)
            start, end = {
                "partition": (lambda: run.partition([first]), run.heal),
                "hold": (run.hold, run.release),
                "down": (lambda: run.down([[first, first + 1]]), run.up),
                "crash": (lambda: run.crash(first), lambda: run.restart(first, state=state)),
                "network": (lambda: run.network(**settings, lasts="30ms"), lambda: None),
            }[step]
            start()
            await run.sleep(during)
            end()

    return script


def any_faults(seed):
    """One with everything, endless faults included."""
    source, draw = exact_on_array(seed), random.Random(-seed - 1)
    agents, sync = source["topology"]["agents"], source["sync"]
    source["stop"] = {"iterations": 40}
    source["compute"] = {"gradient": "1ms", "jitter": "500us", "slowdown": draw.choice([[1], [1, 2, 4]])}
    deadline, rounds, stale = "deadline" in sync, draw.random() < 0.8, False
    if not rounds:
        averages = source["method"]["name"] == "average"
        source["method"] = {"name": "push-sum" if averages else draw.choice(["asy-sonata", "relaxed-admm"])}
        source["events"] = [event for event in source["events"] if not {"graphs", "link_share"} & set(event)]
    elif not deadline and draw.random() < 0.3:
        stale = True
        sync |= {"barrier": "stale", "staleness": draw.randint(1, 3)}
        sync["on_missing"] = draw.choice(["reconcile", "reconcile", "last", "self"])
    source["events"] += [
        agent_event(draw, agents, deadline, rounds, stale) for _ in range(draw.randint(0, 3))
    ]
    if rounds and draw.random() < 0.1:
        source["events"].append(link_event(draw, agents, deadline, endless=True))
    if draw.random() < 0.25:
        source["script"] = scripted(draw, agents, stale)
    return source


def any_faults_in_step(seed):
    """The same with agents that compute alike, so that they and their faults fall due together."""
    source = any_faults(seed)
    source["compute"] = {"gradient": "1ms"}
    if seed % 2:
        source["compute"], source["events"] = {}, [each for each in source["events"] if "slow" not in each]
    if seed % 3:
        source["network"] = {"latency": source["network"]["latency"], "loss": "5%"}
    return source
