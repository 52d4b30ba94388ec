"""Scenario scripts that react to the run. Each needs a problem whose optimum is known."""

import netsim


async def cut_when_close(run: netsim.Script) -> None:
    """Split the network in two for a second, as the error passes 1e-4."""
    await _error_below(run, 1e-4)
    run.partition(range(run.agents // 2))
    await run.sleep("1s")
    run.heal()


async def crash_the_hub(run: netsim.Script) -> None:
    """At errors of 1e-3 and 1e-6, crash the agent with the most neighbours and wipe its state."""
    hub = max(range(run.agents), key=lambda agent: len(run.neighbors(agent)))
    for error in (1e-3, 1e-6):
        await _error_below(run, error)
        run.crash(hub, state="lost", lasts="200ms")
        await run.sleep("500ms")


async def rising_loss(run: netsim.Script) -> None:
    """Lose another tenth of the messages for each two digits that the method gains."""
    for error, loss in ((1e-2, "10%"), (1e-4, "20%"), (1e-6, "30%")):
        await _error_below(run, error)
        run.network(loss=loss)


async def _error_below(run: netsim.Script, error: float) -> None:
    await run.until(lambda metrics: metrics["suboptimality"] < error)
