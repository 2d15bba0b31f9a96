"""Every number that steers the sampler, with its reason. None of them changes the posterior."""

# The size of a run

# Up to this many chains a step costs little more than its dispatch. Larger graphs need longer
# chains, so they share a number of nodes. Fewer ladders would give too rough a standard error.
CPU_CHAINS, CPU_CHAIN_NODES, LEAST_LADDERS = 128, 8000, 32
# On a GPU, the adjacency matrices that find descendants set the limit.
GPU_CHAINS, GPU_ADJACENCY_CELLS = 1024, 1 << 28
# About how many nodes a move stirs, where that is not one. A sweep stirs each node once.
REACH = {"edge": 0.5, "block": 4.0}
# Shorter ladders have an R-hat that is mostly noise.
LEAST_DRAWS_PER_LADDER = 40
# Beyond this many draws, a run thins them: they are too alike to be worth their memory.
MOST_DRAWS = 60_000

# Limits. Work is in the units of effort.py.

# No one minds this long a run, and its chains have more to show than independent draws.
ALWAYS_ALLOWED = 2.0
# Where a run gives up by default: at this work or that for each node, or at these sweeps.
MOST_WORK, MOST_WORK_PER_NODE, MOST_SWEEPS = 50.0, 0.2, 8000
# A run whose R-hat is still this high after this share of its limits will not get there.
HOPELESS_R_HAT, HOPELESS_AFTER = 3.0, 0.5
# After so many draws, an R-hat this high means three times as many again. Tuning anew costs less.
STALLED_AFTER, STALLED_R_HAT = 150, 1.27

# Shortlists

# A shortlist lists this many parent sets, and each chain draws this many more.
SHORTLIST_LENGTH, DRAWN_PLACES = 48, 2
# Each unlisted row has one lot, and they share this many times as many more by their chances.
LOTS_PER_ROW = 3
# Beyond so many rows a node, even lots would seldom find the rare ones that matter.
LONG_LISTS = 500
# Chances are averaged over as many chains as make this many table rows, and at least these.
CHANCE_ROWS, LEAST_CHANCE_CHAINS = 1 << 20, 8
# The share of nearness in a row's chance, and what a co-parent counts against a neighbour.
NEAR_SHARE, CO_PARENT_SHARE = 0.2, 0.3
# What a new estimate leaves of the old chances. Modes that were left must stay within reach.
CHANCE_MEMORY = 0.5

# The scan

# The share of attention that all pairs get alike.
SCAN_FLOOR = 0.05
# What a new estimate leaves of the old scan, which evens out the noise of short rounds.
SCAN_MEMORY = 0.35
# An edge that is merely present gets this much attention, against 1 for the least precise one.
# On a ladder it gets more: a graph travels only as fast as all of its nodes are stirred.
PRESENCE_COLD, PRESENCE_HEATED = 0.03, 2.0

# Annealing

# It starts where the strongest parent sets gain only so many nats, and no colder than this.
BOILING_NATS, COLDEST_START = 4.0, 0.25
# Sweeps for each factor of e in temperature. A larger graph has more places in which to freeze
# wrongly, so beyond these nodes the sweeps grow with their root.
SWEEPS_PER_COOLING, QUICK_NODES = 3.5, 30
# A pilot run goes on for so long after annealing, and the later half of that counts.
PILOT_SWEEPS = 16

# Rounds of tuning

# Their lengths in sweeps. The first only tunes.
COLD_ROUNDS = (8, 16, 28, 50, 90, 160, 240)
# A round's R-hat below which its chains count as mixing, and above which as trapped.
MIXING_R_HAT, TRAPPED_R_HAT = 1.6, 4.0
# Orders cost many cold sweeps, so chains get this work for each pair of nodes to free themselves.
PATIENCE_PER_PAIR = 1.5e-3
# In a round, a chain may sit on an edge this rare without being trapped, unless it never leaves.
RARE_IN_ROUND, LONE_DISSENT = 0.05, 0.95
# A mode this far below the best has no weight that matters.
OUTCLASSED_NATS = 12.0
# Chains in such modes restart only if this share found the best one on their own. If fewer did, a
# better one may be unfound. Where orders can look for that, they do so below a larger share.
LEAST_CONTENDERS, RUGGED_BELOW = 0.1, 0.45
# Up to so many nodes orders are cheap. So one outclassed chain calls for them, and they serve in
# place of jumps, which find no new mode.
CHEAP_ORDER_NODES = 24
# In a shorter round, chains stand still by chance, and jumps would cost more than they save.
JUMPS_AFTER = 28
# Few chains would match a larger jump, and more jumps would cost as much as a sweep.
LARGEST_JUMP, MOST_JUMPS = 24, 256

# Ladders

# Rounds on a ladder grow from this length by half, until its chains mix.
FIRST_HEATED_ROUND = 12
# Neighbours reject this share of swaps. Syed et al. (2022) find one half best for ideal moves.
SWAP_REJECTION = 0.5
# A first guess at the levels, and the most along which anything still travels.
FIRST_LEVELS, MOST_LEVELS = 12, 40
# Between two exchanges, orders take so many steps, each moving this share of the nodes.
ORDER_STEPS, RELOCATED_SHARE = 5, 0.6
# A sweep of orders costs the square of the nodes, and beyond these too few sweeps are affordable.
MOST_ORDER_NODES = 80
# The sums of orders have this many entries at most. That is all sets of 20 nodes.
ORDER_CELLS = 20 << 19
# Two graphs from one mode seldom differ by more than this.
STRANDED_NATS = 6.0
# Below this rate of exchanges, a ladder of orders is not worth its cost.
LEAST_EXCHANGE = 0.08

# Missing cells

# A batch's proposals are mostly accepted while its share of the rows, times the root of the
# coefficients that bear on it, stays below this. A blanket has about so many columns.
BATCH_SHARE, BLANKET_COLUMNS = 0.6, 30
# From so many other rows on, Student's law is normal for all that a proposal needs.
NORMAL_FROM = 200
# Numbers that share more than this of their gaps are drawn together, up to so many.
MISSING_TOGETHER, MOST_TOGETHER = 0.5, 8
# Every listed set is scored anew in each sweep, so shortlists are short, and serve more blocks.
GAP_SHORTLIST_LENGTH, BLOCKS_PER_SCORING = 16, 4
# Graphs are cooled again while their cells are drawn, so that chains part on every edge that the
# cells could hold fast: from this inverse temperature, in so many sweeps, with new shortlists after
# every few.
CELL_COOLING = (0.25, 30, 5)
# The lengths of the rounds of tuning that follow.
GAP_ROUNDS = (30, 60)
# An edge gets annealed jumps if it takes more sweeps than this for one independent draw. They are
# sought among so many pairs of graphs, and each takes so many sweeps of the cells.
SLOW_SWEEPS, JUMP_PAIRS, ANNEALED_SWEEPS = 8, 1000, 8
# Where such a run gives up by default: at this work for each node, within these bounds.
GAP_WORK_PER_NODE, GAP_WORK = 4.0, (35.0, 300.0)
# Under a fixed graph, each chain makes so many draws, or fewer if they are several sweeps apart,
# which is at most this many. First it settles, for the longer of these sweeps and such spacings.
FIXED_GRAPH_DRAWS, MOST_SPACING, SETTLING, FORGETTING = 32, 25, 40, 8
# Of graphs that were drawn without cells, so many get a chain, which makes a few draws.
FIXED_GRAPHS = 128
# Cells count as stuck if more than this share of the chains never changed them.
STUCK_SHARE = 0.1
# A run halves its kept completions beyond the larger count, or beyond the smaller size in bytes.
# For the smaller count, which queries need, it goes up to the larger size.
KEPT_COUNTS, KEPT_BYTES = (512, 4096), (1 << 24, 1 << 28)

# The verdict

# The usual bound on split R-hat.
MAX_R_HAT = 1.1
# An edge this close to 0 or 1 is seen too seldom for its R-hat to mean much.
RARE_EDGE = 0.02
# The least of ladders and of draws in each that give a spread, and of sweeps that spread chains.
LEAST_TO_JUDGE, LEAST_WARMUP = 4, 10
# Chains from random starts contradict those from a given one by this gap, on top of these errors.
SCOUT_GAP, SCOUT_ERRORS = 0.15, 4
# Up to so many nodes, exact sums take a tenth of a second, and check chains that seem converged.
# Those fail if an edge is off by this gap, on top of these standard errors.
CHECKED_NODES, CHECK_GAP, CHECK_ERRORS = 13, 0.02, 4
