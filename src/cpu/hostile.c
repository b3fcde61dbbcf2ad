/* Ready tasks are held until somebody waits, and then run one at a time, only until that wait is
 * over. Each wait draws a new order of priority, since no one order exposes every missing edge.
 * Choices depend on the seed and the order of calls alone, never on an address or the time. */
#include "cpu/hostile.h"

#include "base/hash.h"

typedef enum tactics {
    NEWEST_FIRST, /* later work overtakes whatever it is not ordered after */
    BY_LANE,      /* some streams and nodes race ahead while others starve */
    AT_RANDOM,
    TACTICS_COUNT
} tactics;

static struct {
    uint64_t seed;
    uint64_t draws;
    uint64_t serial;
    uint64_t salt;
    tactics tactics;
    mf_cpu_task *held;
} order;

static uint64_t mix(uint64_t a, uint64_t b)
{
    return mf_hash_word(mf_hash_word(mf_hash_word(1, a), b), 0);
}

static uint64_t draw(void)
{
    return mix(order.seed, order.draws++);
}

void mf_cpu_seed_order(uint64_t seed)
{
    order.seed = seed;
    order.draws = 0;
    mf_cpu_change_tactics();
}

bool mf_cpu_hostile(void)
{
    return order.seed != 0;
}

void mf_cpu_change_tactics(void)
{
    order.tactics = (tactics)(draw() % TACTICS_COUNT);
    order.salt = draw();
}

bool mf_cpu_toss(void)
{
    return draw() % 2;
}

void mf_cpu_rank(mf_cpu_task *task, const mf_cpu_task *previous)
{
    task->serial = ++order.serial;
    task->lane = previous ? previous->lane : draw();
}

void mf_cpu_hold(mf_cpu_task *task)
{
    task->next = order.held;
    order.held = task;
}

/* The task with the highest priority runs next. A graph's node ranks by its launch, and then by its
 * index in the graph, which is its `serial`. */
static uint64_t priority(const mf_cpu_task *task)
{
    const mf_cpu_task *launch = task;
    while (launch->home)
        launch = launch->home->parent;
    uint64_t index = task->home ? task->serial : 0;
    if (order.tactics == NEWEST_FIRST)
        return launch->serial << 24 | index;
    return order.tactics == BY_LANE ? mix(order.salt, launch->lane + index) : draw();
}

mf_cpu_task *mf_cpu_release_held(void)
{
    mf_cpu_task **best = &order.held;
    uint64_t highest = 0;
    for (mf_cpu_task **link = &order.held; *link; link = &(*link)->next) {
        uint64_t candidate = priority(*link);
        if (candidate > highest) {
            highest = candidate;
            best = link;
        }
    }
    mf_cpu_task *task = *best;
    if (task)
        *best = task->next;
    return task;
}
