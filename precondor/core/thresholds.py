"""Every number that decides what an x is worth, and how hard it is checked, with its reason.

Residuals here are scaled, with each row divided by its largest entry. Errors are relative to max|x|.
The rounding floor of a residual is defined in `krylov/equations.py`.
"""

from precondor.compiled.vectors import EPSILON

# The tolerances

SCALED_SLACK = 100  # times rtol, for the scaled residual: rows that differ by less than this are not penalties
ERROR_SLACK = 1e5  # times rtol, for the error: what an ordinary condition number costs
LOOSEST_ERROR = 0.01  # a loose rtol buys fewer digits, never none
CORRECT_DIGIT = 0.1
ROUNDING = EPSILON / 2  # of one entry of A; x has no digits if this times its condition number passes the above
FULL_ACCURACY = 1e-14  # what the accuracy policy asks for
SPARE_DIGITS = 1e-4  # of the error limit: a factorisation goes this much further, since its digits are cheap
SPARE_ITERATED_DIGITS = 0.1  # an iteration that has to correct x at all does so with this margin
WORST_GUESS = 1e4  # times b: the rounding errors of an x0 that leaves more would swamp the answer
SAFE_SIZE = 2.0**20  # a b within this factor of 1 is not rescaled; it suits preconditioners in single precision too

# Iterative refinement

CONTRACTION = 0.5  # what a step must leave of the residual or the error, at most, as in LAPACK
LEAST_PROGRESS = 1e-3  # a correction that did not shrink at all is taken to have removed this share of the error
MOST_REFINEMENTS = 40  # at that rate, twelve digits
FEW_REFINEMENTS = 4  # factors that need more to meet the tolerance do better under a Krylov method
STABLE = 100 * EPSILON  # the backward error of the worst row, up to which splu's substitution needs no refinement
RECOVERED = 1e-7  # what factors may miss of a random vector. A null vector keeps less with √n times this chance
PRECISE = 1e-12  # an error, backward or forward, up to which factors give a determinant or an inverse's entries
INERTIA_SHIFTS = 1e-11, 1e-13  # of a scaled matrix: above the factors' errors, and below the least true eigenvalue
DEEPEST_GAIN = 1e-10  # no one iteration is asked to cut a residual further, as it might meet its floor
SHALLOWEST_GAIN = 1e-2  # nor less, since starting one costs some steps

# The condition estimate, which solves A·y = s for a fixed s with entries near ±1

PROBE_DEPTH = 1e-4  # the largest entry left of s. A slow mode on a few unknowns is missed with twice this chance
CHEAP_PROBE_DEPTH, CHEAP_WORK = 1e-7, 3e7  # the same where x took less than this work, about 25 ms
PROOF_DEPTH = 0.5  # for an M-matrix and s = 1, any entry below 1 proves a bound, and this one is within 3 times
PEAK_OVER_MEAN = 20  # a residual's largest entry over its root mean square, as a rule at most
SAMPLE_SAFETY = 30  # max|y| is one random sample of the amplification, which falls this far short once in 40 times
ROW_SAFETY = 3  # a row of A⁻¹ that y points to is seldom further below the worst (Higham, 1988)
CHEAP_SUBSTITUTION = 2e5  # work; beyond it, that row is solved for only if A may be nearly singular
USUAL_SLACK = 3  # by which an amplified residual passes the error, even without those margins
LEAST_MARGIN = 1e-3  # of diagonal dominance, from which Varah's bound is as sharp as an estimate would be
SHARPEN_FROM = 1e-5 / EPSILON  # a cheap bound on the condition number that is above this gives way to a better one
STALL = 10  # a probe that has taken longer than x, and needs this many times more, has met a null vector

# Singular matrices

ROUNDED_DATA = 1e-5  # of a row's size: the sum that six printed digits can leave of a zero
ASSEMBLED_SUM = 1e-13  # and that assembly in double precision can
ONE_SIGNED = 20  # row sums of one sign that are this much above all of the other sign are a leak, not rounding
# Above what seven digits leave, real leaks are common. There, a total of so many standard deviations is one.
FINELY_ROUNDED, SIGNIFICANT = 5e-7, 6
ROUNDED_SUM = 2 * EPSILON  # of a row's size: a sum below this is zero, whatever its sign
DATA_NOISE = 10  # times the largest such sum: the part of b that the same rounding may have put outside the range
DOMINANT_NULL = 100  # times the rest of x: a null part that is larger costs digits, and is taken out
GIVEN_NULL = 1e-5  # a caller's null vectors may come from an eigensolver
LEFT_NULL = 1e-9  # they count for the transpose only if they are this good
FOUND_NULL, DAMPING = 1e-12, 1e-9  # a certificate of inconsistency must be this good, from a least squares so damped
VANISHED = 1e-4  # of a random start: what is left below this is no null vector
MOST_NULL_VECTORS = 8  # that are sought with a factorisation; a free solid has six
# Of b. A singular A's x is believed only if the rounding errors of A·x are below the tolerance or this, since a
# huge null vector raises them until they hide any residual. The first holds where the null space is plain to see.
PLAIN_NULL_FLOOR, HIDDEN_NULL_FLOOR = 1e-6, 1e-11

# Rows that an iteration never reached, by their backward error

UNREACHED = 1e-3  # in a row whose terms are below the error in x; where those nearly cancel, even this leaves no digit
REACHED, NEARLY_EXACT = 1e-7, 1e-9  # once there is one, all rows are brought to the first; the second are left alone
REACH_SECONDS, REACH_FACTOR = 1.0, 3.0  # that is done if it costs under this, or this multiple of the solve
SMALLEST_TERM = 1e-280  # a row whose terms are below this is beyond double precision
