"""The tasks and variables that a user can name, with their help."""

GOALS = {
    "pin": "Write the lock, and say what changed and what that will cost.",
    "check": "Prove the files, the pins, the controls and the hidden tests. Free.",
    "plan": "Say what would run, why, and at what cost. Free.",
    "rehearse": "Run each scenario and arm once with the scripted model. Free.",
    "campaign": "Make the missing runs, score them and write the report.",
    "score": "Score the stored runs. Starts no agent.",
    "report": "Score the stored runs and show the comparison. Starts no agent.",
    "verify": "Check every stored file, and recompute every score and page. Changes nothing.",
    "publish": "Write the site and the evidence, labelled by the gate. Starts no agent.",
}

RUNNING_GOALS = frozenset({"campaign", "rehearse"})
SCORING_GOALS = RUNNING_GOALS | {"score", "report", "publish"}

VARIABLES = {
    "pins": "pins=NAME     The campaign in pins/NAME.yaml.",
    "spend": "spend=yes     Start paid runs without asking.",
    "fresh": "fresh=yes     Start another execution, which reuses no run.",
    "holdout": "holdout=DIR   Also score the private tests in DIR/SCENARIO/SUITE/.",
    "cluster": "cluster=ADDR  Run and score on the workers of the Dask scheduler at this address.",
    "repeats": "repeats=N     How often check scores a solution (5), or verify a doubt (10).",
    "strict": "strict=yes    With verify: fail on what another release cannot confirm.",
    "update": "update=yes    With pin: resolve every version anew.",
    "sandbox": "sandbox=KIND  What `sandbox: auto` means here: bubblewrap or docker.",
}
