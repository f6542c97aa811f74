"""The counters in a Lightning checkpoint, set to agree with the batches trained on.

Left alone, they count an epoch that `max_steps` cut short as done, and lose count
after a restart from an epoch's last batch. Either changes how long training goes on.
"""

from typing import Any

_STAGES = "ready", "started", "processed", "completed"


def settle(fit_loop: dict[str, Any], passes_ended: bool) -> bool:
    """Correct the counters in place, and say whether the next epoch is to begin."""
    epochs = fit_loop["epoch_progress"]
    batches = fit_loop["epoch_loop.batch_progress"]
    now, begun = batches["current"], epochs["current"]["started"]
    is_open = epochs["current"]["processed"] < begun
    trained = now["processed"] == now["ready"] > 0
    ended = trained and (batches["is_last_batch"] or passes_ended)
    if ended and is_open and now["completed"] == now["ready"]:
        return False  # it was saved in validation, and Lightning will end the epoch
    if ended or not (is_open or now["ready"]):
        _begin_epoch(fit_loop, begun)
        return True
    for counts in (epochs["current"], epochs["total"]):
        counts.update(processed=counts["started"] - 1, completed=counts["started"] - 1)
    batches["is_last_batch"] = False
    return False


def _begin_epoch(fit_loop: dict[str, Any], epoch: int) -> None:
    epochs = fit_loop["epoch_progress"]
    batches = fit_loop["epoch_loop.batch_progress"]
    if batches["current"]["completed"] < batches["current"]["started"]:
        fit_loop["epoch_loop.state_dict"]["_batches_that_stepped"] += 1  # for loggers
    epochs["current"] = dict.fromkeys(_STAGES, epoch)
    epochs["total"] = dict.fromkeys(_STAGES, epochs["total"]["started"])
    batches["current"] = dict.fromkeys(_STAGES, 0)
    batches["total"] = dict.fromkeys(_STAGES, batches["total"]["processed"])
    batches["is_last_batch"] = False
