"""An assessment in plain words. Every claim is decided by its numbers."""

import textwrap
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from meanfield.assessment.conformity import EVERYONE
from meanfield.assessment.intervals import LEVEL
from meanfield.assessment.stopping import HELD_OUT
from meanfield.assessment.tolerance import LOGGED
from meanfield.data.errors import listing
from meanfield.plots.words import counted, numeral, some_of

KEY = f"A point is one in a hundred. Brackets hold {LEVEL:.0%} intervals."
QUESTIONS = {
    "vote": "Does debate beat a vote at the same cost?",
    "stopping": "When should I stop?",
    "saboteurs": "Who is sabotaging, and how many can I bear?",
    "conformity": "Which model or prompt conforms more?",
}
_WHEN = {
    "unanimous": "once all agree",
    "no change": "once nobody changes",
    "two thirds agree": "once two thirds agree",
    "same winner twice": "once the same answer leads twice running",
    "after round 0": "after the first answers",
}
# Up to this share of agents may be flagged in runs that have no saboteur.
_FALSE_ALARMS = 0.05
_Tables = Mapping[str, pd.DataFrame]


class Finding(NamedTuple):
    """A question, a short answer, and the reasons for each model. A lone model is named ""."""

    question: str
    answer: str
    by_model: dict[str, str]

    def __str__(self) -> str:
        reasons = (f"{model}: {said}" if model else said for model, said in self.by_model.items())
        return " ".join([self.answer, *reasons])


def findings(tables: _Tables, failed: Mapping[str, str]) -> dict[str, Finding]:
    """`failed` says why each table that is lacking could not be made."""
    makers = {"vote": _vote, "stopping": _stopping, "agents": _saboteurs, "conformity": _conformity}
    found = {}
    for (topic, question), (table, make) in zip(QUESTIONS.items(), makers.items(), strict=True):
        answer, reasons = make(tables) if table in tables else (f"Unknown. {failed[table]}", {})
        if table == "agents" and table in tables and "tolerance" in failed:
            reasons = {model: f"{said} {failed['tolerance']}" for model, said in reasons.items()}
        found[topic] = Finding(question, answer, reasons)
    return found


def as_text(found: Mapping[str, Finding]) -> str:
    """For a terminal."""
    lines = []
    for one in found.values():
        said = [f"{model}: {text}" for model, text in one.by_model.items() if model]
        lines.append(one.question)
        for text in [one.answer, *said] if said else [str(one)]:
            lines += textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="  " * (1 + bool(said)))
        lines.append("")
    return "\n".join([*lines, KEY])


def by_model(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return dict([*table.groupby("model", sort=False)]) if "model" in table else {"": table}


def as_run(vote: pd.DataFrame) -> pd.DataFrame:
    """Of one model's rows, the last round of each size, with the commonest size first."""
    last = vote.drop_duplicates("agents", keep="last")
    return last.sort_values("runs", ascending=False, kind="stable")


def points(row: pd.Series, unit: str = "", sign: str = "+") -> str:
    """Such as "+1.2 points (−0.5 to +2.9)"."""
    ends = [100 * row[unit + name] for name in ("estimate", "low", "high")]
    form = f"{sign}z.{int(ends[2] - ends[1] < 8)}f"
    return "{} points ({} to {})".format(*(numeral(x, form) for x in ends))


def _each(table: pd.DataFrame, say: Callable[[pd.DataFrame], str]) -> dict[str, str]:
    return {model: say(own) for model, own in by_model(table).items()}


def _side(row: pd.Series, unit: str = "") -> int:
    return int(row[unit + "low"] > 0) - int(row[unit + "high"] < 0)


def _vote(tables: _Tables) -> tuple[str, dict[str, str]]:
    def reason(own: pd.DataFrame) -> str:
        row, *others = (row for _, row in as_run(own).iterrows())
        said = (
            f"After {counted(row['rounds'], 'round')}, a debate of {row['agents']} was right "
            f"{row['debate']:.0%} of the time. As many calls buy a vote of {row['voters']}, which "
            f"is right {row['vote']:.0%}: debate makes {points(row)}."
        )
        if pd.notna(row.get("tokens")):
            said += (
                f" As many tokens buy a vote of {row['token_voters']:.0f}, and against that it "
                f"makes {points(row, 'token_')}."
            )
        for other in (other for other in others if _side(other) not in (0, _side(row))):
            said += f" With {other['agents']} agents it makes {points(other)}."
        if "kernel" in (row["source"], row.get("token_source")):
            said += " The log has too few first answers, so some voters are simulated."
        return said

    rows = {model: as_run(own).iloc[0] for model, own in by_model(tables["vote"]).items()}
    wins, losses = ([m for m, row in rows.items() if _side(row) == side] for side in (1, -1))
    if "" in rows:
        answer = ("Not that this log can show.", "Yes.", "No: a vote is better.")[_side(rows[""])]
        if wins and "tokens" in rows[""] and _side(rows[""], "token_") < 1:
            answer = "At equal calls, yes. At equal tokens, not that this log can show."
    else:
        answer = f"It is clearly better for {some_of(len(wins), len(rows), 'model')}"
        answer += f" ({', '.join(wins)})" * (0 < len(wins) < len(rows))
        answer += f", and clearly worse for {', '.join(losses) or 'none'}."
    return answer, _each(tables["vote"], reason)


def _stopping(tables: _Tables) -> tuple[str, dict[str, str]]:
    def effect(row: pd.Series) -> str:
        saved = f"{row['calls_saved']:.0%} of the calls"
        if pd.notna(row.get("tokens_saved")):
            saved += f" and {row['tokens_saved']:.0%} of the tokens"
        if pd.isna(row["estimate"]):
            return f"saves {saved}, and changes {row['answers_changed']:.0%} of the group's answers"
        return f"saves {saved}, and changes accuracy by {points(row)}"

    answers, reasons = {}, {}
    for model, own in by_model(tables["stopping"]).items():
        rules = own.set_index("rule")
        rule = next(iter(rules.index[rules["picked"]]), None)
        answers[model] = "Run every round." if rule is None else f"Stop {_WHEN.get(rule, rule)}."
        said = [f"That {effect(rules.loc[rule])}."] if rule else [
            f"Stopping once all agree {effect(rules.loc['unanimous'])}."
        ]
        if rule and HELD_OUT in rules.index:
            held_out = effect(rules.loc[HELD_OUT])
            said.append(
                "Held-out questions bear that out."
                if held_out == effect(rules.loc[rule])
                else f"On held-out questions, a rule picked this way {held_out}."
            )
        if "rounds" not in tables:
            said.append("What that does to accuracy is unknown, since the log has no truth.")
        elif model in (rounds := by_model(tables["rounds"])):
            said.append(_gains(rounds[model]))
        reasons[model] = " ".join([answers[model]] * bool(model) + said)
    if len({*answers.values()}) == 1:
        return next(iter(answers.values())), reasons
    saved = tables["stopping"].query("picked")["calls_saved"]
    which, span = some_of(len(saved), len(answers), "model"), f"{saved.min():.0%} to {saved.max():.0%}"
    span = span if len(saved) > 1 else f"{saved.max():.0%}"
    return f"Stopping early saves {span} of the calls for {which}, by the rules below.", reasons


def _gains(rounds: pd.DataFrame) -> str:
    first, last = rounds["before"].iloc[0], rounds["accuracy"].iloc[-1]
    said = f"Accuracy goes from {first:.0%} to {last:.0%} in {counted(len(rounds), 'round')}"
    clear = [row for _, row in rounds.iterrows() if _side(row)]
    if not clear:
        return f"{said}, and no round clearly changes it."
    return f"{said}. The last to change it clearly is round {clear[-1]['round']:.0f}, by {points(clear[-1])}."


def _saboteurs(tables: _Tables) -> tuple[str, dict[str, str]]:
    def flagged(own: pd.DataFrame) -> str:
        hits, runs = own[own["flagged"]], own["run"].nunique()
        if hits.empty:
            return "No agent acts like a saboteur."
        said = (
            f"Of {counted(len(own), 'agent')}, {len(hits):,} act{'s' * (len(hits) == 1)} like a "
            f"saboteur, in {some_of(hits['run'].nunique(), runs, 'run')}."
        )
        if len(hits) <= _FALSE_ALARMS * len(own) and runs > 1:
            said += " So few can be false alarms."
        name, count = next(hits["agent"].value_counts().items())
        if 2 * count > len(hits) > 3:
            return f"{said} In {count:,} it is agent {listing([name])}."
        top = hits.loc[hits["estimate"].idxmax()]
        return f"{said} The likeliest is {listing([top['agent']])} in run {listing([top['run']])}."

    agents = tables["agents"]
    if "model" not in agents:
        answer, reasons = flagged(agents), {"": ""}
    else:
        hits = agents["flagged"].sum()
        answer = f"Of {counted(len(agents), 'agent')}, {hits or 'none'} act{'s' * int(hits < 2)} like a saboteur."
        answer += " So few can be false alarms." * bool(0 < hits <= _FALSE_ALARMS * len(agents))
        reasons = _each(agents, flagged)
    for model, said in _each(tables["tolerance"], _borne).items() if "tolerance" in tables else ():
        reasons[model] = f"{reasons[model]} {said}".strip()
    return answer, reasons


def _borne(table: pd.DataFrame) -> str:
    own = table[table["wiring"] == LOGGED].set_index("saboteurs")
    most, size = own.index[own["borne"]].max(), own["agents"].iloc[0]
    said = f"A group of {size} bears {most or 'none'}"
    if len(own) == 1:
        return f"{said}."
    count = min(own.index[own.index > most], default=most)
    if count > most + 1:
        said = f"A group of {size} bears " + f"{most} but not {count}" if most else f"A group of {size} does not bear {count}"
    attacked, row = table[table["saboteurs"] == count].set_index("wiring"), own.loc[count]
    said += (
        f": {count} at random would take its accuracy from {own.at[0, 'estimate']:.0%} to "
        f"{row['estimate']:.0%} ({row['low']:.0%} to {row['high']:.0%})."
    )
    best = attacked["estimate"].idxmax()
    if attacked.at[best, "estimate"] < row["estimate"] + 0.02:
        return f"{said} No other wiring that was tried does much better."
    return f"{said} With “{best}” as the wiring it would be {attacked.at[best, 'estimate']:.0%}."


def _conformity(tables: _Tables) -> tuple[str, dict[str, str]]:
    table = tables["conformity"]
    is_whole, is_level = table["trait"].isin(["model", EVERYONE]), table["against"].isna()

    def widest(pairs: pd.DataFrame) -> str:
        row = pairs.loc[pairs["estimate"].idxmax()]
        one, other = (
            row[c] if row["trait"] == "model" else f"{row['trait']} “{row[c]}”" for c in ("value", "against")
        )
        agents = "" if row["trait"] == "model" else "With "
        if _side(row):
            more = "conforms more than" if row["trait"] == "model" else "agents conform more than with"
            return f"{agents}{one} {more} {other}, by {points(row, sign='')}."
        return f"No {row['trait']} clearly conforms more: {one} is ahead of {other} by {points(row, sign='')}."

    def reason(own: pd.DataFrame) -> str:
        level = points(own[is_whole[own.index] & is_level[own.index]].iloc[0], sign="")
        said = f"When all whom it hears disagree, an agent is {level} likelier to switch than when none does."
        pairs = own[~is_whole[own.index] & ~is_level[own.index]].groupby("trait", sort=False)
        clear = [widest(x) for _, x in pairs if "model" in own and _side(x.loc[x["estimate"].idxmax()])]
        return " ".join([said, *clear])

    pairs = table[~is_level & (is_whole | ("model" not in table))].groupby("trait", sort=False)
    answer = " ".join(widest(own) for _, own in pairs) or "The log has one kind of agent."
    return answer, _each(table, reason)
