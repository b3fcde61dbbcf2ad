// The threads of a block share the loops of its `side` indices, here called rows. Thread r owns row
// r, and publishes the loop's bounds and state. Then all threads compute terms, many at a time.
//
// An unordered loop is folded by each thread, and the results are merged. For an ordered one the
// terms go to a tile in shared memory, from which each owner folds its row's in order: the bits are
// those of one thread, at nearly the speed of memory.
//
// Every barrier here is met by all threads. A row that has failed or returned has no iterations.

template <class T>
__device__ const T &mf_any();

// Whether a loop's result never depends on the order.
template <class Order>
constexpr bool mf_is_free = false;

template <bool Scattered, class Phis, class Merge>
constexpr bool mf_is_free<mf_unordered<Scattered, Phis, Merge, mf_never>> = true;

template <bool First, class A, class B>
struct mf_either {
    typedef A type;
};

template <class A, class B>
struct mf_either<false, A, B> {
    typedef B type;
};

// With `Merges`, a ragged loop is free of all order, and its line holds folds of single terms.
template <class Work, class Loop, class Phis, bool Merges>
struct mf_sharing {
    typedef typename Loop::counter Counter;
    typedef decltype(Loop::state) State;
    typedef decltype(mf_any<Loop>().load(Counter(), State())) Loaded;
    typedef decltype(mf_any<Loop>().apply(Counter(), State(), Loaded())) Terms;
    typedef typename mf_either<Merges, Phis, Terms>::type Entry;

    static constexpr int threads = Work::threads, rows = Work::side, lanes = threads / rows;
    static constexpr bool along = Work::layout != MF_ACROSS;
    // A thread's terms in one round, of which `width` are neighbours; and those of an ordered one.
    static constexpr int width = Work::width, batch = Work::unroll * width, tiled = Work::tiled;

    // A multiple of 16 bytes, odd if it can be, which keeps the owners out of each other's banks.
    static constexpr int padding = sizeof(Entry) % 8 ? 4 : sizeof(Entry) % 16 ? 2 : 1;

    struct Row {
        State state;
        Counter start;
        i64 trips;
    };

    struct Memory {
        union {
            alignas(16) Entry tile[rows][lanes * tiled + padding];
            alignas(16) Entry line[threads * tiled];
            Phis partials[threads];
        };
        Row row[rows];
        int ends[rows];
        i64 warp_totals[threads / MF_WARP];
        u32 long_rows[threads / MF_WARP]; // a bit each
        bool strayed[rows];
    };

    mf_team<Work> &team;
    const Loop &loop;
    Memory &memory = mf_block_memory<Work, Memory>();
    const int thread = mf_team_thread<Work>(team.seat);
    const int row = along ? thread / lanes : thread % rows;
    const int lane = along ? thread % lanes : thread / rows;
    typename Loop::stopper cancel = {team.record};

    // Passes on the answer of `cancel`. A row whose loop is cut short goes no further.
    MF_INLINE bool cut_short(bool stops)
    {
        if (stops)
            team.strayed = true;
        return stops;
    }

    // Returns the iterations of the thread's own row. The barriers also order the loop with what
    // the owners did before it.
    MF_INLINE i64 publish(bool runs)
    {
        const i64 trips = runs ? loop.trips() : 0;
        mf_sync<Work>();
        if (thread < rows) {
            memory.row[thread] = {loop.state, loop.start, trips};
            memory.strayed[thread] = false;
        }
        mf_sync<Work>();
        return trips;
    }

    // The row that the thread helps with. Bounds that all have stay constants to the compiler.
    MF_INLINE Row helped(bool &active) const
    {
        const Row &shared = memory.row[row];
        active = shared.trips > 0;
        return Loop::uniform ? Row{shared.state, loop.start, loop.trips()} : shared;
    }

    // Tells each owner whether a check of its row has failed, after all of the loop's stores.
    MF_INLINE void finish()
    {
        if (team.strayed)
            memory.strayed[row] = true;
        mf_sync<Work>();
        team.strayed = thread < rows && memory.strayed[thread];
    }

    template <int Count>
    MF_INLINE int position(int k) const
    {
        constexpr int pack = Count % width ? 1 : width;
        return (k / pack * lanes + lane) * pack + k % pack;
    }

    // Issues the thread's loads of the round that starts after `done` iterations. Past the end of
    // the loop they repeat its last ones, which needs no branch.
    template <int Count, bool Full>
    MF_INLINE void load(const Row &own, i64 done, Loaded *loaded)
    {
        constexpr int pack = Count % width ? 1 : width;
        const Counter first = Loop::after(own.start, done);
        const int last = int(own.trips - done) - 1;
        MF_UNROLL for (int k = 0; k < Count; k++)
        {
            int at = position<Count>(k);
            if (!Full)
                at = own.trips % pack
                         ? mf_min(at, last)
                         : mf_min(k / pack * lanes + lane, last / pack) * pack + k % pack;
            loaded[k] = loop.load(Loop::after(first, at), own.state);
        }
    }

    // Gives `take` the terms of that round.
    template <int Count, bool Full, class Take>
    MF_INLINE void apply(const Row &own, i64 done, const Loaded *loaded, Take take)
    {
        MF_UNROLL for (int k = 0; k < Count; k++)
        {
            const Counter counter = Loop::after(Loop::after(own.start, done), position<Count>(k));
            if (Full || position<Count>(k) < int(own.trips - done))
                take(k, counter, loop.apply(counter, own.state, loaded[k]));
        }
    }

    static MF_INLINE bool is_full(const Row &own, i64 done, int span)
    {
        return own.trips - done >= span || (Loop::uniform && own.trips % span == 0);
    }

    // Calls `visit` on 0 up to `count`, in runs whose loads from shared memory can overlap.
    template <class Visit>
    static MF_INLINE void each_entry(int count, Visit visit)
    {
        constexpr int run = sizeof(Entry) <= 4 ? 16 : sizeof(Entry) <= 16 ? 8 : 2;
        int done = 0;
#pragma unroll 2
        for (; done + run <= count; done += run) {
            MF_UNROLL for (int k = 0; k < run; k++) visit(done + k);
        }
#pragma unroll 1
        for (; done < count; done++)
            visit(done);
    }

    MF_INLINE Phis fold_in_order(const Terms *terms, Counter first, int count, Phis phis) const
    {
        each_entry(count, [&](int k) MF_LAMBDA {
            phis = loop.fold(Loop::after(first, k), loop.state, terms[k], phis);
        });
        return phis;
    }

    // The next round's loads are in flight while the owners fold.
    MF_INLINE Phis ordered(bool runs, Phis phis)
    {
        constexpr int span = lanes * tiled;
        const i64 trips = publish(runs);
        bool active;
        const Row own = helped(active);
        Loaded loaded[tiled] = {};
        const auto fetch = [&](i64 done) MF_LAMBDA {
            if (active && done < own.trips && is_full(own, done, span))
                load<tiled, true>(own, done, loaded);
            else if (active && done < own.trips)
                load<tiled, false>(own, done, loaded);
        };
        fetch(0);
#pragma unroll 1
        for (i64 done = 0; !Loop::uniform || done < own.trips; done += span) {
            if (cut_short(mf_block_stops<Work>(cancel)))
                break;
            Terms terms[tiled] = {};
            const auto keep = [&](int k, Counter, Terms term) MF_LAMBDA { terms[k] = term; };
            if (active && done < own.trips && is_full(own, done, span))
                apply<tiled, true>(own, done, loaded, keep);
            else if (active && done < own.trips)
                apply<tiled, false>(own, done, loaded, keep);
            fetch(done + span);
            if (Loop::uniform)
                mf_sync<Work>();
            else if (!mf_sync_or<Work>(done < own.trips))
                break;
            MF_UNROLL for (int k = 0; k < tiled; k++) memory.tile[row][position<tiled>(k)] =
                terms[k];
            mf_sync<Work>();
            const int count = int(mf_min<i64>((Loop::uniform ? own.trips : trips) - done, span));
            if (done < trips)
                phis = fold_in_order(memory.tile[thread], Loop::after(loop.start, done),
                                     Loop::uniform && own.trips % span == 0 ? span : count, phis);
        }
        finish();
        return phis;
    }

    // Leaves with each owner the merged values of its row's threads.
    template <class Order>
    MF_INLINE Phis merge_lanes(Phis value, const Order &order)
    {
        constexpr int low = along ? 1 : rows, high = along && lanes < MF_WARP ? lanes : MF_WARP;
        constexpr int in_warp = low < high ? high / low : 1;
        MF_UNROLL for (int mask = low; mask < high; mask *= 2) value =
            order.merge(value, mf_exchange(value, mask));
        if (lane % in_warp == 0)
            memory.partials[lane / in_warp * rows + row] = value;
        finish();
        value = order.identity;
        for (int k = 0; thread < rows && k < lanes / in_warp; k++)
            value = order.merge(value, memory.partials[k * rows + thread]);
        return value;
    }

    // The blocks of a column of the grid have each folded a part. The last one goes on alone.
    template <class Order>
    MF_INLINE Phis merge_blocks(Phis value, const Order &order)
    {
        struct Partial {
            Phis value;
            bool strayed;
        };
        const u64 workspace = team.seat.workspace;
        Partial *partials = mf_address<Partial>(workspace + MF_WORKSPACE_PARTIALS) +
                            team.seat.block.x * team.seat.grid.y * rows;
        if (thread < rows)
            partials[team.seat.block.y * rows + thread] = {value, team.strayed};
        mf_sync<Work>();
        const u64 count = workspace + MF_WORKSPACE_COUNTS + 4 * team.seat.block.x;
        if (!mf_sync_or<Work>(thread == 0 &&
                              mf_count_block(count, team.seat.grid.y) == team.seat.grid.y - 1)) {
            team.alive = team.seat.owns = false;
            return value;
        }
        value = order.identity;
        team.strayed = false;
        for (u32 block = lane; block < team.seat.grid.y; block += lanes) {
            const Partial partial = partials[block * rows + row];
            value = order.merge(value, partial.value);
            team.strayed |= partial.strayed;
        }
        return merge_lanes(value, order);
    }

    template <class Order>
    MF_INLINE Phis unordered(Phis phis, const Order &order)
    {
        constexpr int span = lanes * batch;
        publish(team.alive);
        bool active;
        const Row own = helped(active);
        Phis part = order.identity;
        const auto add = [&](int, Counter counter, Terms term)
                             MF_LAMBDA { part = loop.fold(counter, own.state, term, part); };
        Loaded loaded[batch];
        // Backwards, so that an ordered loop before or after this one finds its data in the cache.
        const i64 rounds = own.trips / span;
        const int block = Work::spans ? team.seat.block.y : 0,
                  blocks = Work::spans ? team.seat.grid.y : 1;
        if (active && block == blocks - 1 && own.trips % span != 0) {
            load<batch, false>(own, rounds * span, loaded);
            apply<batch, false>(own, rounds * span, loaded, add);
        }
#pragma unroll 1
        for (Counter round = Counter(rounds - 1 - block); active && round >= 0; round -= blocks) {
            if (cut_short(cancel.stops()))
                break;
            load<batch, true>(own, i64(round) * span, loaded);
            apply<batch, true>(own, i64(round) * span, loaded, add);
        }
        part = merge_lanes(part, order);
        if constexpr (Work::spans)
            part = merge_blocks(part, order);
        const Phis total = order.merge(phis, part);
        if constexpr (!mf_is_free<Order>) {
            const bool again = team.alive && !team.strayed && order.disordered(total);
            if (mf_sync_or<Work>(again)) {
                team.alive = team.alive && !team.strayed;
                team.strayed = false;
                phis = ordered(again, phis);
                return again ? phis : total;
            }
        }
        return total;
    }

    // The iterations of the rows before the thread's own. `total` is those of all rows.
    MF_INLINE i64 scan(i64 trips, i64 &total)
    {
        i64 sum = trips;
        MF_UNROLL for (int distance = 1; distance < MF_WARP; distance *= 2)
        {
            const i64 other = __shfl_up_sync(~0u, sum, distance);
            sum += thread % MF_WARP >= distance ? other : 0;
        }
        if (thread % MF_WARP == MF_WARP - 1)
            memory.warp_totals[thread / MF_WARP] = sum;
        mf_sync<Work>();
        total = 0;
        MF_UNROLL for (int warp = 0; warp * MF_WARP < rows; warp++)
        {
            sum += warp < thread / MF_WARP ? memory.warp_totals[warp] : 0;
            total += memory.warp_totals[warp];
        }
        return sum - trips;
    }

    // The row in which a position of the line falls.
    MF_INLINE int row_at(int at) const
    {
        int found = 0;
        MF_UNROLL for (int half = rows / 2; half > 0; half /= 2) found +=
            memory.ends[found + half - 1] <= at ? half : 0;
        return found;
    }

    template <class Order>
    MF_INLINE void compute_ragged(int count, const Order &order)
    {
        Loaded loaded[tiled];
        Counter counters[tiled];
        int found[tiled];
        bool strayed[tiled];
        MF_UNROLL for (int k = 0; k < tiled; k++)
        {
            const int at = mf_min(k * threads + thread, count - 1);
            found[k] = row_at(at);
            counters[k] = Loop::after(memory.row[found[k]].start, at - memory.ends[found[k]]);
        }
        MF_UNROLL for (int k = 0; k < tiled; k++)
        {
            loaded[k] = loop.load(counters[k], memory.row[found[k]].state);
            strayed[k] = team.strayed;
            team.strayed = false;
        }
        MF_UNROLL for (int k = 0; k < tiled; k++)
        {
            const State &state = memory.row[found[k]].state;
            if (k * threads + thread < count) {
                const Terms terms = loop.apply(counters[k], state, loaded[k]);
                if constexpr (Merges)
                    memory.line[k * threads + thread] =
                        loop.fold(counters[k], state, terms, order.identity);
                else
                    memory.line[k * threads + thread] = terms;
            }
            if (strayed[k])
                memory.strayed[found[k]] = true;
        }
    }

    // The whole block folds one row, whose owner would take too long over it.
    template <class Order>
    MF_INLINE Phis fold_long_row(int which, Phis phis, const Order &order)
    {
        const Row own = memory.row[which];
        Phis part = order.identity;
#pragma unroll 1
        for (i64 done = 0; done < own.trips; done += threads * tiled) {
            if (cut_short(cancel.stops()))
                break;
            const int left = int(mf_min<i64>(own.trips - done, threads * tiled));
            const Counter first = Loop::after(own.start, done);
            Loaded loaded[tiled];
            MF_UNROLL for (int k = 0; k < tiled; k++) loaded[k] =
                loop.load(Loop::after(first, mf_min(k * threads + thread, left - 1)), own.state);
            MF_UNROLL for (int k = 0; k < tiled; k++)
            {
                const Counter counter = Loop::after(first, k * threads + thread);
                if (k * threads + thread < left)
                    part = loop.fold(counter, own.state, loop.apply(counter, own.state, loaded[k]),
                                     part);
            }
        }
        if (team.strayed)
            memory.strayed[which] = true;
        team.strayed = false;
        MF_UNROLL for (int mask = 1; mask < MF_WARP; mask *= 2) part =
            order.merge(part, mf_exchange(part, mask));
        if (thread % MF_WARP == 0)
            memory.partials[thread / MF_WARP] = part;
        mf_sync<Work>();
        for (int warp = 0; thread == which && warp < threads / MF_WARP; warp++)
            phis = order.merge(phis, memory.partials[warp]);
        mf_sync<Work>();
        return phis;
    }

    template <class Order>
    MF_INLINE Phis fold_long_rows(bool is_long, Phis phis, const Order &order)
    {
        const u32 in_warp = __ballot_sync(~0u, is_long);
        if (thread % MF_WARP == 0)
            memory.long_rows[thread / MF_WARP] = in_warp;
        mf_sync<Work>();
#pragma unroll 1
        for (int warp = 0; warp * MF_WARP < rows; warp++)
            for (u32 rest = memory.long_rows[warp]; rest; rest &= rest - 1)
                phis = fold_long_row(warp * MF_WARP + __ffs(rest) - 1, phis, order);
        return phis;
    }

    // Rows of any lengths, laid end to end, so that every thread has work. In each round a row
    // publishes where it ends in the line, and its counter there.
    template <class Order>
    MF_INLINE Phis ragged(Phis phis, const Order &order)
    {
        constexpr int span = threads * tiled, short_row = 8, long_row = 2 * threads;
        if (!mf_sync_or<Work>(team.alive && loop.trips() > short_row))
            return team.alive ? loop.run_from(team, loop.start, phis) : phis;
        i64 trips = publish(team.alive), total;
        if constexpr (Merges) {
            phis = fold_long_rows(trips >= long_row, phis, order);
            trips = trips >= long_row ? 0 : trips;
        }
        const i64 before = scan(trips, total);
#pragma unroll 1
        for (i64 done = 0; done < total; done += span) {
            if (cut_short(mf_block_stops<Work>(cancel)))
                break;
            const int begin = int(mf_min<i64>(mf_max<i64>(before - done, 0), span));
            const int end = int(mf_min<i64>(mf_max<i64>(before + trips - done, 0), span));
            if (thread < rows) {
                memory.ends[thread] = end;
                memory.row[thread].start = Loop::after(loop.start, done + end - before);
            }
            mf_sync<Work>();
            compute_ragged(int(mf_min<i64>(total - done, span)), order);
            mf_sync<Work>();
            const Entry *own = memory.line + begin;
            if constexpr (Merges)
                each_entry(end - begin, [&](int k) MF_LAMBDA { phis = order.merge(phis, own[k]); });
            else if (begin < end)
                phis = fold_in_order(own, Loop::after(loop.start, done + begin - before),
                                     end - begin, phis);
        }
        finish();
        return phis;
    }
};

template <class Work, class Loop, class Phis, class Order>
MF_INLINE Phis mf_run_in_team(mf_team<Work> &team, const Loop &loop, Phis phis, const Order &order)
{
    mf_sharing<Work, Loop, Phis, Work::layout == MF_RAGGED && mf_is_free<Order>> sharing = {team,
                                                                                            loop};
    if constexpr (Work::layout == MF_RAGGED)
        return sharing.ragged(phis, order);
    else if constexpr (Order::ordered)
        return sharing.ordered(team.alive, phis);
    else
        return sharing.unordered(phis, order);
}
