"""Reads a Harbor job's result.json, and the result.json in each trial's subdirectory."""

from evalreport.readers.adapters.base import HIGHER_IS_BETTER, Export, JsonObject, Response, ToolFile
from evalreport.utils.errors import InputError


def read_export(file: ToolFile) -> Export:
    job: JsonObject = {"trial_results": file.rows} if "trial_name" in file.preview.keys else file.json
    trials = job.get("trial_results")
    if not trials:
        trials = [file.open_related_file(path).json for path in sorted(file.path.parent.glob("*/result.json"))]
    if not trials:
        raise InputError(
            f"{file.path}: has Harbor's totals but no trials; keep it in the job's directory, "
            "with the trials' subdirectories"
        )
    responses = [_build_response(trial) for trial in trials]
    reward_sums = _sum_rewards(job)
    # In versions without reward_valid, the totals include the reward of a trial that raised an exception.
    if any("reward_valid" not in trial and trial.get("exception_info") for trial in trials):
        reward_sums = {}
    return Export(
        "Harbor",
        responses,
        declared_metrics={"reward": HIGHER_IS_BETTER},
        primary_metric="reward",
        has_repeats=True,
        reported_sums=reward_sums,
        expected_count=job.get("n_total_trials", 0),
    )


def _sum_rewards(job: JsonObject) -> dict[str, float]:
    """Return the sum of each reward according to the job's statistics."""
    sums: dict[str, float] = {}
    for eval_stats in job.get("stats", {}).get("evals", {}).values():
        for name, trials_by_reward in eval_stats.get("reward_stats", {}).items():
            eval_sum = sum(float(reward) * len(trials) for reward, trials in trials_by_reward.items())
            sums[name] = sums.get(name, 0) + eval_sum
    return sums


def _build_response(trial: JsonObject) -> Response:
    rewards = (trial.get("verifier_result") or {}).get("rewards")
    exception_type = (trial.get("exception_info") or {}).get("exception_type")
    # An agent that times out is still graded on its partial work.
    is_valid = trial.get("reward_valid", bool(rewards) and exception_type in (None, "AgentTimeoutError"))
    agent = trial.get("agent_info") or {}
    model = agent.get("model_info") or {}
    usage = trial.get("agent_result") or {}
    return Response(
        id=trial["task_name"],
        system=", ".join(filter(None, [agent.get("name"), model.get("name")])),
        scores=rewards if is_valid and rewards else {},
        failed=not is_valid,
        fields={
            "source": trial.get("source"),
            "cost_usd": usage.get("cost_usd"),
            "tokens_in": usage.get("n_input_tokens"),
            "tokens_out": usage.get("n_output_tokens"),
        },
    )
