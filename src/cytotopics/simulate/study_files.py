"""The text of the study files that come with each simulated cohort."""

GATING_TEMPLATE = """\
alias,pop,parent,dims,gating_method,gating_args
cells,+,root,FSC-A,gate_mindensity,
single,+,cells,"FSC-A,FSC-H",singletGate,
living,-,single,L_D,gate_mindensity,
not mono or B,-,living,CD14 19,gate_mindensity,
T cells,+,not mono or B,CD3,gate_mindensity,
"""

_TRIAL_OUTCOMES = """\
[[outcomes]]
name = "response"
column = "response"
reference = "no"

[[outcomes]]
name = "survival"
duration = "months"
event = "died"

[[outcomes]]
name = "rash"
column = "rash"
reference = "no"

[stats]
covariates = ["age"]
"""

TCELL = """\
# What was planted is in truth/.
name = "A simulated immunotherapy trial"

[samples]
table = "samples.csv"
clinical = "clinical.csv"
time_order = {visits}

[preprocess]
gating = "gating.csv"
population = "T cells"
batch_correction = "{batch_correction}"

[cluster]
markers = {markers}

[topics]
k = "auto"

"""
TCELL += _TRIAL_OUTCOMES

PANELS = """\
# What was planted is in truth/.
name = "A simulated trial with three tubes for each specimen"

[samples]
table = "samples.csv"
clinical = "clinical.csv"
panel = "tube"
time_order = {visits}

[panels.memory.preprocess]
population = "T"

[panels.activation.preprocess]
population = "T"

"""
PANELS += _TRIAL_OUTCOMES

LDADC = """\
# Simulated phenotypes, analysed as in LDA-DC. What was planted is in truth/.

[samples]
table = "samples.csv"

[preprocess]
transform = "none"
qc = false

[cluster]
markers = {markers}
method = "kmeans"
n_clusters = {clusters}

[topics]
k = {topics}

[[outcomes]]
name = "phenotype"
column = "phenotype"
"""

COUNTS = """\
# Simulated counts. What was planted is in truth/.

[samples]
table = "samples.csv"

[counts]
table = "counts.csv"

[topics]
k = "auto"
"""
