/* Interval arithmetic, with which a call settles a kernel's bounds checks. Rounding is monotonic,
 * so ends computed in doubles enclose what the kernel computes in doubles. */
#include <math.h>

#include "binding/kernels/body.h"

const char *const mf_interval_names[] = {
    "constant", "number", "index",   "extent",   "add",    "sub",    "mul",     "div",
    "mod",      "min",    "max",     "abs",      "floor",  "ceil",   "union",   "span",
    "below",    "above",  "at_most", "at_least", "except", "inside", "indexes", NULL};

static const mf_interval whole = {-INFINITY, INFINITY};

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double greatest(double a, double b)
{
    return a > b ? a : b;
}

mf_interval mf_interval_between(double low, double high)
{
    return isfinite(low) && isfinite(high) ? (mf_interval){low, high} : whole;
}

static mf_interval hull(double a, double b, double c, double d)
{
    return (mf_interval){least(least(a, b), least(c, d)), greatest(greatest(a, b), greatest(c, d))};
}

static mf_interval compute(mf_interval_op op, mf_interval a, mf_interval b)
{
    switch (op) {
    case MF_INTERVAL_ADD:
        return (mf_interval){a.low + b.low, a.high + b.high};
    case MF_INTERVAL_SUB:
        return (mf_interval){a.low - b.high, a.high - b.low};
    case MF_INTERVAL_MUL:
        return hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
    case MF_INTERVAL_DIV:
        if (least(b.low, b.high) <= 0 && greatest(b.low, b.high) >= 0)
            return whole;
        return hull(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
    case MF_INTERVAL_MOD:
        return b.low >= 1 ? (mf_interval){0, b.high - 1} : whole;
    case MF_INTERVAL_MIN:
        return (mf_interval){least(a.low, b.low), least(a.high, b.high)};
    case MF_INTERVAL_MAX:
        return (mf_interval){greatest(a.low, b.low), greatest(a.high, b.high)};
    case MF_INTERVAL_ABS:
        return (mf_interval){greatest(0, greatest(a.low, -a.high)), greatest(-a.low, a.high)};
    case MF_INTERVAL_FLOOR:
        return (mf_interval){floor(a.low), floor(a.high)};
    case MF_INTERVAL_CEIL:
        return (mf_interval){ceil(a.low), ceil(a.high)};
    case MF_INTERVAL_UNION:
        return (mf_interval){least(a.low, b.low), greatest(a.high, b.high)};
    case MF_INTERVAL_SPAN:
        return (mf_interval){a.low, b.high};
    default:
        return whole;
    }
}

static mf_interval refine(mf_interval_op op, mf_interval a, mf_interval b)
{
    switch (op) {
    case MF_INTERVAL_BELOW:
        return (mf_interval){a.low, least(a.high, ceil(b.high) - 1)};
    case MF_INTERVAL_ABOVE:
        return (mf_interval){greatest(a.low, floor(b.low) + 1), a.high};
    case MF_INTERVAL_AT_MOST:
        return (mf_interval){a.low, least(a.high, floor(b.high))};
    case MF_INTERVAL_AT_LEAST:
        return (mf_interval){greatest(a.low, ceil(b.low)), a.high};
    default:
        /* Only an end that is itself an integer can be stepped over. */
        if (b.low != b.high || b.low != floor(b.low))
            return a;
        return (mf_interval){a.low + (a.low == b.low), a.high - (a.high == b.low)};
    }
}

/* An index between -1 and 0 is truncated to 0, which empty data lacks. */
static bool indexes(mf_interval index, mf_interval extent)
{
    return index.low > -1 && index.high < extent.low && (extent.low > 0 || index.high <= -1);
}

mf_interval mf_interval_apply(mf_interval_op op, mf_interval a, mf_interval b)
{
    if (op >= MF_INTERVAL_INSIDE) {
        bool holds = op == MF_INTERVAL_INSIDE ? a.low >= b.low && a.high <= b.high : indexes(a, b);
        return (mf_interval){holds, holds};
    }
    if (op >= MF_INTERVAL_BELOW)
        return refine(op, a, b);
    if (isinf(a.low) || isinf(b.low))
        return whole;
    mf_interval result = compute(op, a, b);
    return mf_interval_between(result.low, result.high);
}
