"""An assessment in plain words. Every claim is decided by its numbers."""

import textwrap
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from meanfield.assessment.intervals import LEVEL
from meanfield.assessment.stopping import HELD_OUT
from meanfield.assessment.tolerance import ALONE, LOGGED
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
_REWIRED = {
    "all hear all": "If all heard all,",
    "ring": "On a ring",
    "star": "On a star",
    ALONE: "With no discussion",
}
# Up to this share of agents may be flagged in runs that have no saboteur.
_FALSE_ALARMS = 0.05
_FEW_RUNS = 20
_Tables = Mapping[str, pd.DataFrame]


class Finding(NamedTuple):
    """A question, a short answer, and the reasons for each model. A lone model is named ""."""

    question: str
    answer: str
    by_model: dict[str, str]

    def __str__(self) -> str:
        reasons = (f"\n  {m}: {said}" if m else f" {said}" for m, said in self.by_model.items())
        return "".join([self.answer, *reasons]).strip()


def findings(tables: _Tables, failed: Mapping[str, str], *, is_chat: bool) -> dict[str, Finding]:
    """`failed` says why each table that is lacking could not be made."""
    makers = {"vote": _vote, "stopping": _stopping, "agents": _saboteurs, "conformity": _conformity}
    found, failed = {}, {name: why[0].upper() + why[1:] for name, why in failed.items()}
    for (topic, question), (table, make) in zip(QUESTIONS.items(), makers.items(), strict=True):
        answer, reasons = make(tables) if table in tables else (f"Unknown. {failed[table]}", {})
        if table == "agents" and table in tables and "tolerance" in failed:
            answer += f" {failed['tolerance']}"
        if table == "vote" and table in tables and is_chat:
            answer += " The vote is of first speakers, since only they answer alone."
        found[topic] = Finding(question, answer, reasons)
    return found


def as_text(found: Mapping[str, Finding]) -> str:
    """For a terminal."""
    lines = []
    for one in found.values():
        said = [f"{model}: {text}" for model, text in one.by_model.items() if model]
        lines.append(one.question)
        for text in [one.answer, *said] if said else [str(one)]:
            lines += textwrap.wrap(
                text, 100, initial_indent="  ", subsequent_indent="  " * (1 + bool(said))
            )
        lines.append("")
    return "\n".join([*lines, KEY])


def by_model(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return dict([*table.groupby("model")]) if "model" in table else {"": table}


def _as_run(vote: pd.DataFrame) -> pd.DataFrame:
    """Of one model's rows, the last round of each size, with the commonest size first."""
    last = vote.drop_duplicates("agents", keep="last")
    return last.sort_values(["runs", "agents"], ascending=False)


def points(row: pd.Series, unit: str = "", sign: str = "+") -> str:
    """Such as "+1.2 points (−0.5 to +2.9)"."""
    ends = [100 * row[unit + name] for name in ("estimate", "low", "high")]
    form = f"{sign}z.{int(ends[2] - ends[1] < 8)}f"
    estimate, low, high = (numeral(x, form) for x in ends)
    estimate = estimate if estimate.strip("+.0") else "0"
    return f"{estimate} point{'s' * (estimate.lstrip('+−') != '1')} ({low} to {high})"


def _each(table: pd.DataFrame, say: Callable[[pd.DataFrame], str]) -> dict[str, str]:
    return {model: say(own) for model, own in by_model(table).items()}


def _side(row: pd.Series, unit: str = "") -> int:
    return int(row[unit + "low"] > 0) - int(row[unit + "high"] < 0)


def _vote(tables: _Tables) -> tuple[str, dict[str, str]]:
    def reason(own: pd.DataFrame) -> str:
        row, *others = (row for _, row in _as_run(own).iterrows())
        said = (
            f"After {counted(row['rounds'], 'round')}, a debate of {row['agents']} was right "
            f"{row['debate']:.0%} of the time. As many calls buy a vote of {row['voters']}, which "
            f"is right {row['vote']:.0%}. Debate's lead is {points(row)}."
        )
        if pd.notna(row.get("tokens")):
            said += (
                f" As many tokens buy a vote of {row['token_voters']:.0f}, over which its lead "
                f"is {points(row, 'token_')}."
            )
        for other in (other for other in others if _side(other) not in (0, _side(row))):
            said += f" With {other['agents']} agents its lead is {points(other)}."
        if "kernel" in (row["source"], row.get("token_source")):
            said += " The log has too few first answers, so some voters are simulated."
        return said

    rows = {model: _as_run(own).iloc[0] for model, own in by_model(tables["vote"]).items()}
    wins, losses = ([m for m, row in rows.items() if _side(row) == side] for side in (1, -1))
    if "" in rows:
        answer = ("There is no clear difference.", "Yes.", "No: a vote is better.")[_side(rows[""])]
        if wins and "tokens" in rows[""] and _side(rows[""], "token_") < 1:
            answer = "At equal calls, yes. At equal tokens, not clearly."
    elif not wins and not losses:
        answer = f"There is no clear difference, for any of the {len(rows)} models."
    else:
        answer = f"It is clearly better for {some_of(len(wins), len(rows), 'model')}"
        answer += f" ({', '.join(wins)})" * (0 < len(wins) < len(rows))
        answer += f", and clearly worse for {', '.join(losses) or 'none'}."
    return answer, _each(tables["vote"], reason)


def _stopping(tables: _Tables) -> tuple[str, dict[str, str]]:
    def effect(row: pd.Series, tokens: bool = False) -> str:
        saved = f"{row['calls_saved']:.0%} of the calls"
        if tokens and pd.notna(row.get("tokens_saved")):
            saved += f" and {row['tokens_saved']:.0%} of the tokens"
        if pd.isna(row["estimate"]):
            return f"saves {saved}, and changes {row['answers_changed']:.0%} of the group's answers"
        return f"saves {saved}, and changes accuracy by {points(row)}"

    answers, reasons = {}, {}
    for model, own in by_model(tables["stopping"]).items():
        rules = own.set_index("rule")
        rule = next(iter(rules.index[rules["picked"]]), None)
        answers[model] = "Run every round." if rule is None else f"Stop {_WHEN.get(rule, rule)}."
        said = (
            [f"That {effect(rules.loc[rule], tokens=True)}."]
            if rule
            else [f"Stopping once all agree {effect(rules.loc['unanimous'])}."]
        )
        if (runs := own["runs"].iloc[0]) < _FEW_RUNS:
            answers[model] = f"With {counted(runs, 'run')}, it is too soon to say."
            said = [f"Stopping once all agree {effect(rules.loc['unanimous'], tokens=True)}."]
        elif rule and HELD_OUT in rules.index:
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
    saved = tables["stopping"].query(f"picked and runs >= {_FEW_RUNS}")["calls_saved"]
    if saved.empty:
        return "No rule for stopping early can be advised from this log.", reasons
    which, span = (
        some_of(len(saved), len(answers), "model"),
        f"{saved.min():.0%} to {saved.max():.0%}",
    )
    span = span if len(saved) > 1 else f"{saved.max():.0%}"
    return f"Stopping early saves {span} of the calls, for {which}.", reasons


def _gains(rounds: pd.DataFrame) -> str:
    first, last = rounds["before"].iloc[0], rounds["accuracy"].iloc[-1]
    said = f"Accuracy goes from {first:.0%} to {last:.0%} in {counted(len(rounds), 'round')}"
    clear = [row for _, row in rounds.iterrows() if _side(row)]
    if not clear:
        return f"{said}, and no round clearly changes it."
    turn, gain = clear[-1]["round"], points(clear[-1])
    return f"{said}. The last to change it clearly is round {turn:.0f}, by {gain}."


def _saboteurs(tables: _Tables) -> tuple[str, dict[str, str]]:
    def tally(own: pd.DataFrame, model: str) -> str:
        hits, runs = own[own["flagged"]], own["run"].nunique()
        if hits.empty and lagging(model):
            return "No single run shows a saboteur, but one agent is wrong unusually often."
        if hits.empty:
            few = f" In only {counted(runs, 'run')}, one could well be missed."
            return "No agent acts like a saboteur." + few * (runs < _FEW_RUNS)
        said = (
            f"In {some_of(hits['run'].nunique(), runs, 'run')}, an agent acts like a saboteur: "
            f"{len(hits):,} of {counted(len(own), 'agent')}, counting each run's apart."
        )
        is_few = len(hits) <= _FALSE_ALARMS * len(own) and runs > 1
        return said + " They may be false alarms." * is_few

    def suspect(own: pd.DataFrame) -> str:
        if (hits := own[own["flagged"]]).empty:
            return ""
        name, count = next(hits["agent"].value_counts().items())
        if 2 * count > len(hits) > 3:
            return f"Agent {listing([name])} is flagged in {counted(count, 'run')}."
        top = hits.loc[hits["estimate"].idxmax()]
        return f"The likeliest is agent {listing([top['agent']])} in run {listing([top['run']])}."

    def lagging(model: str) -> str:
        own = tables.get("laggards", pd.DataFrame(columns=["model"]))
        return " ".join(
            f"Over all runs, agent {listing([row.agent])} stands out: {row.right:.0%} of its "
            f"answers are right, against {row.others:.0%} of the others'."
            for row in own.itertuples()
            if model in ("", row.model)
        )

    borne, reasons = _each(tables["tolerance"], _borne) if "tolerance" in tables else {}, {}
    for model, own in by_model(tables["agents"]).items():
        said = tally(own, model) * bool(model), suspect(own), lagging(model), borne.get(model, "")
        reasons[model] = " ".join(filter(None, said))
    is_doubtful = "rounds" not in tables and tables["agents"]["flagged"].mean() > _FALSE_ALARMS
    doubt = " Agents with lasting views can look the same." * int(is_doubtful)
    return tally(tables["agents"], "") + doubt, reasons


def _borne(table: pd.DataFrame) -> str:
    own = table[table["wiring"] == LOGGED].set_index("saboteurs")
    most, size = own.index[own["borne"]].max(), own["agents"].iloc[0]
    if len(own) == 1:
        return "A lone agent bears none."
    count = min(own.index[own.index > most], default=most)
    if count == most + 1:
        said = f"A group of {size} bears {most or 'none'}"
    else:
        said = f"A group of {size} bears " + (f"at least {most}" if most else f"fewer than {count}")
    attacked, row = table[table["saboteurs"] == count].set_index("wiring"), own.loc[count]
    said += (
        f": {count} at random would take its accuracy from {own.at[0, 'estimate']:.0%}, simulated "
        f"with none, to {row['estimate']:.0%} ({row['low']:.0%} to {row['high']:.0%})."
    )
    best = attacked["estimate"].idxmax()
    if attacked.at[best, "estimate"] < row["estimate"] + 0.02:
        return f"{said} No other wiring that was tried does much better."
    return f"{said} {_REWIRED[best]} it would be {attacked.at[best, 'estimate']:.0%}."


def _conformity(tables: _Tables) -> tuple[str, dict[str, str]]:
    def widest(own: pd.DataFrame) -> list[pd.Series]:
        """The pair furthest apart in each trait."""
        pairs = own.dropna(subset="against").groupby("trait", sort=False)
        return [own.loc[place] for place in pairs["estimate"].idxmax()]

    def compared(row: pd.Series) -> str:
        trait, one, other, by = row["trait"], row["value"], row["against"], points(row, sign="")
        if not _side(row):
            return f"No {trait} clearly conforms more: “{one}” is ahead of “{other}” by {by}."
        if trait == "model":
            return f"{one} conforms more than {other}, by {by}."
        return f"Agents conform more with {trait} “{one}” than with “{other}”, by {by}."

    def reason(own: pd.DataFrame) -> str:
        clear = [row for row in widest(own) if "model" in own and _side(row)]
        said = (
            f"An agent's chance of switching changes by {points(own.iloc[0])} when all whom it "
            "hears disagree, against none."
        )
        if _side(own.iloc[0]) < 0:
            said += " Lasting preferences, as personas have, can make this too low."
        return " ".join([said, *(compared(row) for row in clear if row["trait"] != "model")])

    table = tables["conformity"]
    rows = widest(table[table["trait"] == "model"] if "model" in table else table)
    return " ".join(map(compared, rows)) or "The log has no two to compare.", _each(table, reason)
