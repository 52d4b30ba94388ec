"""Times AdaMDOS on `array` beside loops written by hand, with no network, and prints Markdown tables.

Needs w8a and MNIST under $NETSIM_DATA, and PyTorch for the CNN. The loops are handed netsim's minibatches,
drawn beforehand, and must give its iterates. Set-up and measurement are timed on neither side.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import netsim
from netsim.api import prepare
from netsim.plan import Plan
from netsim.randomness import Stream, address, uniform
from netsim_agents.methods.adamdos import AdaMDOS
from tables import print_table, verdict

AGENTS, BATCH, STEP, ETA, BETA, DECAY, RHO = 5, 10, 1e-3, 0.9, 0.9, 0.9, 1e-3
W = sum(np.roll(np.eye(AGENTS), shift, axis=0) for shift in (-1, 0, 1)) / 3

#: Takes the plan and each draw's rows, of shape (agents, batch). Yields x after each step.
Loop = Callable[[Plan, netsim.Array], Iterator[Any]]


def one_by_one(x: netsim.Array, rows: netsim.Array) -> netsim.Array:
    """The obvious way to the sigmoid loss's gradients: agent by agent."""
    gradients = np.empty_like(x)
    for agent in range(AGENTS):
        loss = 1 / (1 + np.exp(rows[agent] @ x[agent]))
        gradients[agent] = (loss * (loss - 1) / BATCH) @ rows[agent]
    return gradients


def batched(x: netsim.Array, rows: netsim.Array) -> netsim.Array:
    """The quick way: every agent's from two batched products."""
    loss = 1 / (1 + np.exp(rows @ x[:, :, None]))
    return ((loss * (loss - 1) / BATCH).mT @ rows)[:, 0]


def numpy_loop(loss_gradients: Any, plan: Plan, batches: netsim.Array) -> Iterator[netsim.Array]:
    """On dense rows with the labels folded in, gathered once an iteration."""
    shards = plan.problem.everyone
    signed, l2 = shards.features.toarray() * shards.labels[:, None], shards.l2[0]

    def gradient(x: netsim.Array, rows: netsim.Array) -> netsim.Array:
        return loss_gradients(x, rows) + l2 * x

    x = np.tile(plan.problem.x0, (AGENTS, 1))
    u = g = gradient(x, signed[batches[0]])
    s, v = W @ u, np.zeros_like(x)
    for batch in batches[1:]:
        v = DECAY * v + (1 - DECAY) * g**2
        new_x = x + ETA * (W @ x - STEP * s / (np.sqrt(v) + RHO) - x)
        rows = signed[batch]
        g = gradient(new_x, rows)
        new_u = g + (1 - BETA) * (u - gradient(x, rows))
        x, u, s = new_x, new_u, W @ (s + new_u - u)
        yield x


def torch_in_place(plan: Plan, batches: netsim.Array) -> Iterator[Any]:
    """netsim's own CNN, an agent at a time, with in-place and fused updates of stacked vectors."""
    import torch

    # Making the objective also gives PyTorch the threads that netsim gives it.
    shards, model = plan.problem.everyone, plan.problem.objective(np.arange(1)).module()
    images, labels = torch.from_numpy(shards.features), torch.from_numpy(shards.labels).long()
    parameters, weights = list(model.parameters()), torch.from_numpy(W).float()

    def gradient(x: Any, batch: Any, out: Any) -> Any:
        for point, rows, row in zip(x, torch.from_numpy(batch), out):
            torch.nn.utils.vector_to_parameters(point, parameters)
            inputs = (images[rows] / 255).to(memory_format=torch.channels_last)
            loss = torch.nn.functional.cross_entropy(model(inputs), labels[rows])
            torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, parameters)], out=row)
        return out

    x = torch.from_numpy(plan.problem.x0).repeat(AGENTS, 1)
    g, old_g, v, new_x, spare = (torch.zeros_like(x) for _ in range(5))
    u = gradient(x, batches[0], g).clone()
    s = weights @ u
    for batch in batches[1:]:
        v.mul_(DECAY).addcmul_(g, g, value=1 - DECAY)
        torch.mm(weights, x, out=new_x).addcdiv_(s, torch.sqrt(v, out=spare).add_(RHO), value=-STEP)
        new_x.lerp_(x, 1 - ETA)
        gradient(new_x, batch, g)
        gradient(x, batch, old_g)
        s.sub_(u)
        u.sub_(old_g).mul_(1 - BETA).add_(g)
        s, spare = torch.mm(weights, s.add_(u), out=spare), s
        x, new_x = new_x, x
        yield x


@dataclass(frozen=True)
class Workload:
    title: str
    scenario: str
    overrides: dict[str, Any]
    loops: dict[str, Loop]
    #: Iterations: to warm up, timed, and in the unit that is reported.
    warm_up: int
    timed: int
    unit: int
    #: The most that netsim may take, as a multiple of the loop's time.
    target: float
    #: How far the two may be apart after the warm-up, as a share of the distance travelled.
    tolerance: float


WORKLOADS = {
    "w8a": Workload(
        "an epoch on w8a",
        "adamdos-w8a",
        {},
        {
            "NumPy, agent by agent": partial(numpy_loop, one_by_one),
            "NumPy, all agents batched": partial(numpy_loop, batched),
        },
        warm_up=60,
        timed=3000,
        unit=600,
        target=1.0,
        tolerance=1e-10,
    ),
    "cnn": Workload(
        "an iteration of the CNN",
        "adamdos-mnist",
        {"problem.parameters": {"measured_rows": 10, "test_rows": 10}, "stop.test_accuracy": None},
        {"PyTorch, in place": torch_in_place},
        warm_up=2,
        timed=10,
        unit=1,
        target=1.3,
        tolerance=1e-2,
    ),
}


def settings(workload: Workload) -> dict[str, Any]:
    iterations = workload.warm_up + workload.timed
    return workload.overrides | {
        "engine": "array",
        "method.step": STEP,
        "stop.iterations": iterations,
        "measure.every": iterations,
    }


@dataclass
class Stopwatch:
    """Told of each iteration's end. Rounding errors grow, so it keeps x from the end of the warm-up."""

    workload: Workload
    clock: Callable[[], float]
    iterations: int = 0

    def lap(self, x: Any) -> None:
        self.iterations += 1
        if self.iterations == self.workload.warm_up:
            self.x = np.asarray(x).copy()
            self.began = self.clock()
        elif self.iterations == self.workload.warm_up + self.workload.timed:
            self.seconds = self.clock() - self.began


def time_netsim(watch: Stopwatch) -> Stopwatch:
    class Clocked(AdaMDOS):
        async def iterate(self, agent: netsim.Agent) -> None:
            await super().iterate(agent)
            watch.lap(self.x)

    netsim.run(watch.workload.scenario, set=settings(watch.workload) | {"method.name": Clocked}, out=False)
    return watch


def time_loop(watch: Stopwatch, loop: Loop, plan: Plan) -> Stopwatch:
    draws = np.arange(1, watch.workload.warm_up + watch.workload.timed + 2)[:, None]
    keys = address(plan.scenario.seed, Stream.MINIBATCH, np.arange(AGENTS), draws)
    rows = (uniform(keys[:, :, None], np.arange(BATCH)) * plan.problem.rows).astype(np.intp)
    for x in loop(plan, rows + plan.problem.everyone.offsets[:-1, None]):
        watch.lap(x)
    return watch


def compare(workload: Workload, name: str, repeats: int, clock: Callable[[], float]) -> list[str]:
    plan = prepare(workload.scenario, {"set": settings(workload)})
    ours, theirs = [], []
    for _ in range(repeats):
        run = time_netsim(Stopwatch(workload, clock))
        loop = time_loop(Stopwatch(workload, clock), workload.loops[name], plan)
        ours.append(run.seconds)
        theirs.append(loop.seconds)
        apart = np.linalg.norm(run.x - loop.x) / np.linalg.norm(loop.x - plan.problem.x0)
        if not apart <= workload.tolerance:
            raise SystemExit(f"For {workload.title}, netsim and the loop are {apart:.1e} apart.")
    ratio = median(ours) / median(theirs)
    milliseconds = [f"{1000 * median(each) * workload.unit / workload.timed:.1f}" for each in (ours, theirs)]
    outcome = f"at most {workload.target:g}x: {verdict(ratio <= workload.target)}"
    return [workload.title, name, *milliseconds, f"{ratio:.2f}x", outcome, f"{apart:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=5, help="the median of this many, taken in turn")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, which a busy machine upsets less")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    clock = time.process_time if options.cpu else time.perf_counter
    with threadpool_limits(1, "blas"):
        chosen = [WORKLOADS[name] for name in options.workloads]
        rows = [compare(each, loop, options.repeats, clock) for each in chosen for loop in each.loops]
    header = ["AdaMDOS, 5 agents", "loop", "netsim, ms", "loop, ms", "ratio", "target", "iterates apart"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
