"""What an analysis means, in sentences. Every claim is decided by its numbers."""

import numpy as np
import pandas as pd

from meanfield.analyses.responses import Coefficient
from meanfield.data.clocks import Clock
from meanfield.data.logs import Log
from meanfield.forecasting.backtest import by_method
from meanfield.plots.words import counted, some_of, state_words
from meanfield.report import comparison_page
from meanfield.report.analysis import Analysis
from meanfield.report.forecasts import HeldOut
from meanfield.report.outlook import UNTIL, Outlook
from meanfield.report.scores import score
from meanfield.steady.diagram import quick_flips

# Five points of share is a miss that would change what a reader concludes.
_FAR = 0.05
# A forecast that keeps this much of the baseline's error has gained little.
_LITTLE = 0.8
# A 90% band that holds less than this misleads.
_NARROW = 0.85


def findings(found: Analysis, coefficients: list[Coefficient]) -> dict[str, str]:
    """The headline of each part that could be made."""
    said = {}
    if found.comparison:
        said["conditions"] = comparison_page.finding(found.comparison)
    elif "conditions" in found.missing:
        said["conditions"] = f"They were not compared. {found.missing['conditions']}"
    if found.observed:
        said["outcome"] = _outcome(found)
    if found.log.missing:
        said["missing"] = _missing(found.log)
    if found.held_out:
        said["forecast"] = _skill(found.held_out)
    elif found.observed:
        said["forecast"] = f"None was tested. {found.missing['forecast']}"
    if found.backtest is not None:
        said["backtest"] = _backtest(found.backtest)
    if coefficients:
        said["how agents respond"] = _responses(coefficients)
    elif "kernel" in found.missing:
        said["how agents respond"] = f"This could not be fitted. {found.missing['kernel']}"
    if found.outlook:
        said["equilibria"] = _tipping(found.outlook)
    return said


def held_out_method(held_out: HeldOut, *, same_seed: bool) -> str:
    """Which runs were forecast, and from what."""
    parts, scored = held_out.split, len(held_out.forecasts)
    seeds = f"seed{'s' * (len(parts.seeds) > 1)} {', '.join(parts.seeds)}"
    which = f"those of {seeds}" if parts.seeds else "drawn at random"
    sentences = [
        f"The fit behind these forecasts learnt from {counted(len(parts.fitted), 'run')}, and "
        f"never saw the other {len(parts.held_out):,} ({which}). Each forecast starts from the "
        "run's own first answers, on its own network."
    ]
    if not held_out.unseen and held_out.kernel.effects:
        sentences.append("The fit saw the same questions, so this does not test a new one.")
    if same_seed:
        sentences.append("All runs have one seed, so this does not test a new network.")
    if scored < len(parts.held_out):
        sentences.append(
            f"Only {scored:,} were forecast and scored: a sample of those with first answers and "
            "a known u, from the commonest sizes of network."
        )
    if held_out.unseen:
        sentences.append(
            f"In {counted(held_out.unseen, 'run')} the question was new to the fit, so the "
            "forecast averages over the questions that could have given those first answers."
        )
    if held_out.partial:
        sentences.append(
            f"In {counted(held_out.partial, 'run')} some agents gave no first answer. The "
            "forecasts leave them out, though their later answers count as observed."
        )
    return " ".join(sentences)


def misses(scores: pd.DataFrame) -> list[str]:
    """Where the forecasts are off."""
    mean, said = scores.mean(), []
    for method, does in (("simulator", "simulator does"), ("mean_field", "equations do")):
        if mean[method] >= _LITTLE * mean["no_change"]:
            gain = "little" if mean[method] < mean["no_change"] else "no"
            said.append(f"The {does} {gain} better than assuming that nothing changes.")
    if mean["mean_field"] > max(1.25 * mean["simulator"], mean["simulator"] + 0.005):
        said.append(
            "The equations are further off than the simulator, which uses the same fit but knows "
            "who is next to whom. Go by the simulator on networks like these."
        )
    if mean["coverage"] < _NARROW:
        said.append("Real runs stray further from the forecast than simulated ones do.")
    if (far := scores["simulator"] > np.maximum(_FAR, 2 * scores.get("chance", 0))).any():
        said.append(
            f"The simulator is off by more than {_FAR}, and by twice what chance gives, in "
            f"{some_of(far.sum(), len(scores), 'run')}, and at worst by "
            f"{scores['simulator'].max():.3f} ({scores['simulator'].idxmax()})."
        )
    return said


def settling(outlook: Outlook) -> str:
    """How well the equilibria agree with where the runs ended."""
    distances = [diagram.distance for diagram in outlook.diagrams if diagram.distance is not None]
    if not distances:
        return "No run can be compared with a stable equilibrium."
    said = (
        f"The runs' final shares are on average {np.mean(distances):.3f} from the nearest stable "
        "equilibrium"
        + (f" ({max(distances):.3f} for the worst question)." if len(distances) > 1 else ".")
    )
    if max(distances) <= _FAR:
        return said
    return f"{said} Either the runs had not settled, or the equations are off for them."


def _missing(log: Log) -> str:
    causes = ", ".join(f"{count:,} {status}" for status, count in log.why_missing.items())
    return (
        f"The log lacks {counted(log.missing, 'answer')} ({causes}). "
        "Shares are of those who answered, and no neighbour heard a blank."
    )


def _outcome(found: Analysis) -> str:
    names = [words.many for words in state_words(found.log.states).values()]
    ends = found.shares_at(-1)
    first, last = found.shares_at(0).iloc[:, 0], ends.iloc[:, 0]
    over = f", on average over {counted(len(last), 'run')}" if len(last) > 1 else ""
    if short := len(found.log.runs) - len(last):
        over += f" (leaving out {short:,} with answers at one time or none)"
    said = (
        f"The share of {names[0]} was {first.mean():.0%} at the start and "
        f"{last.mean():.0%} at the end{over}."
    )
    by_u = last.groupby(found.runs["u"]).mean()
    if len(by_u) > 1 and not found.comparison:
        said += (
            f" It ended at {by_u.iloc[0]:.0%} with u = {by_u.index[0]:g}, and at "
            f"{by_u.iloc[-1]:.0%} with u = {by_u.index[-1]:g}."
        )
    if (leader := ends.mean().argmax()) > 0:
        said += f" Overall, {names[leader]} ended ahead, with {ends.mean().max():.0%}."
    return said


def _skill(held_out: HeldOut) -> str:
    mean = score(held_out.forecasts).mean()
    said = (
        f"On {counted(len(held_out.forecasts), 'run')} kept out of the fit, the simulator missed "
        f"the observed shares by {mean['simulator']:.3f} on average and the equations by "
        f"{mean['mean_field']:.3f}, against {mean['no_change']:.3f} for assuming that nothing "
        "changes."
    )
    if (best := min(mean["simulator"], mean["mean_field"])) >= _LITTLE * mean["no_change"]:
        said += " That is little gain." if best < mean["no_change"] else " That is no gain."
    return said


def _backtest(table: pd.DataFrame) -> str:
    mean = by_method(table)
    kl, covered = mean["kl"], mean.loc["best", "coverage"]
    said = (
        f"Learning from only the start of {counted(table['run'].nunique(), 'run')}, the "
        f"default forecaster scored a KL divergence of {kl['best']:.3f} on the rest, against "
        f"{kl['paper-logit']:.3f} for the paper's logit and {kl['persistence']:.3f} for assuming "
        f"that nothing changes."
    )
    if kl["best"] > kl.min():
        said += f" Here {kl.idxmin()} did better."
    if covered < _NARROW:
        said += " Real runs strayed further than it allowed."
    return said


def _responses(coefficients: list[Coefficient]) -> str:
    settled = some_of(sum(one.is_settled for one in coefficients), len(coefficients), "coefficient")
    tally = f"The data settle the direction of {settled}."
    share = next((one for one in coefficients if one.term == "share"), None)
    if share is None:
        return tally
    verb = "follow" if share.estimate > 0 else "go against"
    said = f"Agents tend to {verb} their neighbours."
    if not share.is_settled:
        said = "It is not settled whether agents follow their neighbours in general."
    return " ".join([said, *([share.conformity.in_words()] if share.conformity else []), tally])


def _tipping(outlook: Outlook) -> str:
    diagrams, span = outlook.diagrams, "for u from {:g} to {:g}".format(*outlook.traced)
    several = sum(bool(diagram.sweep.multistable) for diagram in diagrams)
    restless = any(
        not diagram.sweep.to_frame().groupby("u")["stable"].any().all() for diagram in diagrams
    )
    points = [u for diagram in diagrams for u in diagram.sweep.tipping_points]
    if several:
        where = f" in {some_of(several, len(diagrams), 'question')} traced" * (len(diagrams) > 1)
        said = f"Somewhere {span} the equations have several stable outcomes{where}."
    else:
        where = f", in any of the {len(diagrams)} questions traced" * (len(diagrams) > 1)
        said = f"The equations show no hysteresis {span}{where}."
    if points:
        said += f" They have {counted(len(points), 'fold')}, at u = {_places(points, outlook, 3)}."
    if restless:
        said += " At some values of u they never come to rest."
    return " ".join([*_flips(outlook, span), said, settling(outlook)])


def _flips(outlook: Outlook, span: str) -> list[str]:
    diagrams, said = outlook.diagrams, []
    tables = [table for one in diagrams if (table := quick_flips(one.sweep)) is not None]
    if len(tables) < len(diagrams):
        return ["The network is too large to search for flips here: use meanfield sweep --flips."]
    answers = [words.many for words in state_words(diagrams[0].sweep.states).values()]
    when = Clock(diagrams[0].sweep.clock).when(UNTIL)
    for to in (0, 1):
        found = [u for table in tables if np.isfinite(u := table["estimate"].iloc[to])]
        if found:
            where = f", in {some_of(len(found), len(tables), 'question')} traced" * (
                len(tables) > 1
            )
            said.append(
                f"Simulated runs flip from all {answers[1 - to]} to a majority of {answers[to]} at "
                f"u = {_places(found, outlook, 2)}{where}."
            )
    if not said:
        return [f"Simulated runs have no flip {span}: u does not decide their majority {when}."]
    return [*said, f"Runs are judged {when}."]


def _places(values: list[float], outlook: Outlook, digits: int) -> str:
    low, high = outlook.measured
    return ", ".join(
        f"{u:.{digits}g}" + " (extrapolated)" * (not low <= u <= high) for u in sorted(values)
    )
