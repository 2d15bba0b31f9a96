"""The numbers that steer the sampler, each with its reason. None of them changes the posterior."""

# The size of a run

# Up to this many chains, a step costs little more than its dispatch. Larger graphs need longer
# chains, so chains times nodes is capped too. Fewer ladders would give too rough a standard error.
CPU_CHAINS, CPU_CHAIN_NODES, LEAST_LADDERS = 128, 8000, 32
# A GPU takes more chains, as far as memory holds the adjacency matrices that find descendants.
GPU_CHAINS, GPU_ADJACENCY_CELLS = 1024, 1 << 28
# A move updates about this many nodes, or else one. This sets the number of steps in a sweep.
REACH = {"edge": 0.5, "block": 4.0}
# Shorter ladders have an R-hat that is mostly noise.
LEAST_DRAWS_PER_LADDER = 40
# Beyond this many draws, a run thins them: they are too alike to be worth their memory.
MOST_DRAWS = 60_000

# Limits. Work is in the units of effort.py.

# Chains may always do this much work before exact draws replace them. It takes little time, and
# they have more diagnostics to show.
ALWAYS_ALLOWED = 2.0
# By default a run gives up at this work, or at this work per node if that is more, or at this many
# sweeps. So a run that cannot converge still ends.
MOST_WORK, MOST_WORK_PER_NODE, MOST_SWEEPS = 50.0, 0.4, 8000
# To give up a run that has nearly converged would waste its work, so it may do this many times as
# much. It is near if that would make its errors small enough, and its R-hat is at most this.
OVERTIME, NEAR_R_HAT = 3, 1.4
# A run whose R-hat is still this high after this share of its limits will not converge.
HOPELESS_R_HAT, HOPELESS_AFTER = 3.0, 0.5
# A run grows by at least this factor between two checks of convergence, so that checks are few.
# A check that draws a second stage costs more, and takes the second factor.
LEAST_GROWTH, LEAST_JUDGED_GROWTH = 1.15, 1.5
# R-hat predicts the length that is needed only roughly, so it asks for at most this factor.
MOST_GROWTH_FOR_R_HAT = 1.4

# Shortlists

# A shortlist has this many parent sets, which bounds the cost of a block move. Each chain draws
# this many more, so that every set stays within reach.
SHORTLIST_LENGTH, DRAWN_PLACES = 48, 2
# Each unlisted parent set has one lot in that draw. This many times as many lots again are shared
# out by estimated probability, so that likely sets come up more often.
LOTS_PER_ROW = 3
# With more parent sets per node than this, uniform draws seldom find the few that matter, so their
# conditional probabilities are computed.
LONG_LISTS = 500
# To bound their cost, those are averaged over as many chains as make this many table rows, but over
# at least this many chains.
CHANCE_ROWS, LEAST_CHANCE_CHAINS = 1 << 20, 8
# Sets of neighbours and co-parents lead to other modes, so they get this share of the estimated
# probability. A co-parent counts this much against a neighbour.
NEAR_SHARE, CO_PARENT_SHARE = 0.2, 0.3
# An update keeps this share of the old probabilities, so that abandoned modes stay within reach.
CHANCE_MEMORY = 0.5

# The scan

# About this share of the scan is spread evenly, so that every pair of nodes is tried.
SCAN_FLOOR = 0.05
# An update keeps this share of the old scan, which evens out the noise of short rounds.
SCAN_MEMORY = 0.35
# An edge that is merely present gets this weight in the scan, against 1 for the least precise one.
# On a ladder of graphs it gets more, since a graph changes level only as fast as all of its nodes
# are updated.
PRESENCE_COLD, PRESENCE_HEATED = 0.03, 2.0

# Annealing

# Annealing starts where strong parent sets gain only this many nats, so that chains move freely,
# and at no larger an inverse temperature than this.
BOILING_NATS, COLDEST_START = 4.0, 0.25
# A strong gain is this quantile of the nodes' best gains, which ignores a few extreme nodes.
STRONG_QUANTILE = 0.75
# The limit on warm-up sweeps is divided by this for annealing, which leaves the rest for tuning.
ANNEALING_DIVISOR = 3
# The log temperature falls as this power of the remaining sweeps. Chains choose their modes late,
# so most of the time goes to the cool end.
COOLING_POWER = 1.5
# Annealing takes this many sweeps for each factor of e in temperature. A larger graph has more
# places in which to freeze wrongly, so beyond this many nodes the sweeps grow with the square root
# of the nodes.
SWEEPS_PER_COOLING, QUICK_NODES = 3.5, 30
# A pilot run needs only rough probabilities. It makes this many sweeps after annealing, and keeps
# the later half.
PILOT_SWEEPS = 16

# Rounds of tuning

# The rounds have these lengths in sweeps. They grow so that an easy problem finishes early. The
# first only tunes.
COLD_ROUNDS = (8, 16, 28, 50, 90, 160, 240)
# A round's chains count as mixing below the first R-hat, and as trapped above the second. Rounds
# are short, so both are looser than `MAX_R_HAT`.
MIXING_R_HAT, TRAPPED_R_HAT = 1.6, 4.0
# Orders cost many cold sweeps, so chains get this work for each pair of nodes to free themselves.
PATIENCE_PER_PAIR = 1.5e-3
# A round's R-hat ignores edges this close to 0 or 1, on which a chain may rest by chance. A chain
# still counts as trapped if its frequency of an edge is this far from the mean of all.
RARE_IN_ROUND, LONE_DISSENT = 0.05, 0.95
# A mode this far below the best has no weight that matters.
OUTCLASSED_NATS = 12.0
# That gap is widened by this many standard deviations of a chain's log weight, to allow for noise.
OUTCLASSED_DEVIATIONS = 3
# Chains in such modes restart only if the first share of the chains found the best mode on their
# own. If fewer did, a better one may still be unknown. Below the second share, a ladder of orders
# looks for it, where the graph is small enough.
LEAST_CONTENDERS, RUGGED_BELOW = 0.1, 0.45
# Up to so many nodes orders are cheap. So one outclassed chain calls for them, and they serve in
# place of jumps, which find no new mode.
CHEAP_ORDER_NODES = 24
# In a shorter round, chains stand still by chance, and jumps would cost more than they save.
JUMPS_AFTER = 28
# Few chains would match a larger jump, and more jumps would cost as much as a sweep.
LARGEST_JUMP, MOST_JUMPS = 24, 256
# A round adds at most this many jumps, so that those of earlier rounds keep their places.
MOST_NEW_JUMPS = MOST_JUMPS // 4

# Ladders

# Rounds on a ladder start at this many sweeps, so that a poor spacing is soon corrected. They grow
# by this factor until the chains mix.
FIRST_HEATED_ROUND, ROUND_GROWTH = 12, 1.5
# Neighbours reject this share of swaps. Syed et al. (2022) find one half best for ideal moves.
SWAP_REJECTION = 0.5
# A ladder starts with this many levels, down to this inverse temperature, which crosses most
# barriers. While the ladders stay trapped, each round multiplies its hot end by that again.
FIRST_LEVELS, FIRST_HOTTEST = 5, 0.3
# With more levels than this, hardly any order would travel from end to end.
MOST_LEVELS = 40
# A respaced ladder keeps at least one level between its two ends.
FEWEST_LEVELS = 3
# An edge's merit in both directions is at most about 2, so this bonus puts a required parent first
# among the candidates of orders.
REQUIRED_MERIT = 4
# In a sweep of orders, each node is relocated about this many times, in so many rounds with swaps
# of temperature between them.
RELOCATIONS, SWAP_ROUNDS = 6, 5
# Where no node has more possible parents than this, the sums of orders are quickly made, and orders
# move from the start.
FEW_CANDIDATES = 13
# Chains that have not mixed in a round of this many sweeps with orders need heat.
HEAT_AFTER = 50
# A sweep of orders costs the square of the nodes, and beyond these too few sweeps are affordable.
MOST_ORDER_NODES = 80
# The sums of orders have at most this many entries, which bounds their memory. That is enough for
# all parent sets of 20 nodes.
ORDER_CELLS = 20 << 19
# Orders move only the graphs whose parents are all among their candidates. Below this share of
# those, a ladder is not worth its cost.
LEAST_COVERED = 0.08

# Missing cells

# A batch's proposals are mostly accepted while its share of the rows, times the square root of the
# number of coefficients that bear on it, stays below this. A Markov blanket is assumed to have this
# many columns.
BATCH_SHARE, BLANKET_COLUMNS = 0.6, 30
# From this many degrees of freedom on, Student's t is close enough to normal for a proposal.
NORMAL_FROM = 200
# Below that, a proposal is sinh(t * z) / t for a normal z, with t ** 2 = TAIL_WEIGHT / freedom.
# This matches the cubic term in the expansion of Student's t, z ** 3 / (4 * freedom).
TAIL_WEIGHT = 1.5
# The degrees of freedom are the other rows less this many. A larger number gives heavier tails.
LOST_FREEDOM = 3
# Numbers that share more than this of their missing rows are often near copies, so up to this many
# are drawn together.
MISSING_TOGETHER, MOST_TOGETHER = 0.5, 8
# Every listed set is scored anew in each sweep, so shortlists are short, and serve more blocks.
GAP_SHORTLIST_LENGTH, BLOCKS_PER_SCORING = 16, 4
# Graphs are annealed again while their cells are drawn, so that the chains differ on every edge
# that the cells could hold in place. These are the fields of that `Cooling`.
CELL_COOLING = (0.25, 30, 5)
# The rounds of tuning that follow have these lengths. The cells settle in the first, and burn in
# during the second.
GAP_ROUNDS = (30, 60)
# Annealed jumps are costly, so an edge gets them only if one independent draw of it takes more
# sweeps than this. They are sought among this many pairs of graphs, and each takes this many sweeps
# of the cells.
SLOW_SWEEPS, JUMP_PAIRS, ANNEALED_SWEEPS = 8, 1000, 8
# Annealed jumps may take this many times the work of drawing and scoring the cells. The slow edges
# decide how long a run takes, so they deserve most of its work.
JUMP_WORK = 2.0
# Sweeps cost more with missing cells, so by default such a run gives up at this work per node,
# within these bounds.
GAP_WORK_PER_NODE, GAP_WORK = 4.0, (35.0, 300.0)
# Under a fixed graph, each chain makes this many draws, or fewer if they are thinned. They are at
# most `MOST_SPACING` sweeps apart, which bounds the work. To forget its provisional cells, a chain
# first makes `SETTLING` sweeps, or `FORGETTING` spacings if that is more.
FIXED_GRAPH_DRAWS, MOST_SPACING, SETTLING, FORGETTING = 32, 25, 40, 8
# Among graphs that were inferred without sampling cells, at most this many get a chain of cells,
# which bounds the work.
FIXED_GRAPHS = 128
# A missing number counts as stuck if more than this share of the chains never changed it. Any
# accepted draw would have.
STUCK_SHARE = 0.1
# To bound memory, a run halves its kept completions beyond the larger count, or beyond the smaller
# size in bytes. Queries need the smaller count, so up to that it allows the larger size.
KEPT_COUNTS, KEPT_BYTES = (512, 4096), (1 << 24, 1 << 28)

# The verdict

# This is the customary bound on split R-hat.
MAX_R_HAT = 1.1
# An edge this close to 0 or 1 is seen too seldom for its R-hat to mean much.
RARE_EDGE = 0.02
# A summary reports the effective sample size only of edges this close to one half, since that of a
# nearly certain edge is mostly noise.
ESS_WITHIN = 0.45
# A spread needs at least this many ladders, and draws in each. A warm-up needs at least this many
# sweeps to spread the chains over the modes.
LEAST_TO_JUDGE, LEAST_WARMUP = 4, 10
# Chains from random starts contradict those from a given start if an edge differs by this gap plus
# this many standard errors. Their run is short, so the margin is wide.
SCOUT_GAP, SCOUT_ERRORS = 0.15, 4
# Up to this many nodes, exact sums take about a tenth of a second, so they check chains that seem
# converged. The chains fail if an edge is off by this gap plus this many standard errors.
CHECKED_NODES, CHECK_GAP, CHECK_ERRORS = 13, 0.02, 4
