/* The planner is fed timings, and must choose as they say at each size. */
#include <math.h>

#include "plan/plan.h"
#include "support/test.h"

#define MAX_TIMED (64 * MIB)

static double line_seconds(double latency_us, double gbps, size_t bytes)
{
    return latency_us / 1e6 + (double)bytes / (gbps * 1e9);
}

static curve line(double latency_us, double gbps)
{
    curve made = {0};
    for (size_t bytes = 4 * KIB; bytes <= MAX_TIMED; bytes *= 4)
        made.samples[made.count++] =
            (sample){bytes, line_seconds(latency_us, gbps, bytes), {min_size(bytes, 2 * MIB), 0}};
    return made;
}

/* A method without timings is closed. */
static plan choose(const curve *const timings[PROTOCOL_COUNT], size_t bytes)
{
    candidate candidates[PROTOCOL_COUNT];
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        candidates[protocol] = (candidate){.obstacle = timings[protocol] ? NULL : "closed",
                                           .timings = timings[protocol]};
    plan chosen;
    require(plan_choose(candidates, bytes, &chosen));
    return chosen;
}

TEST(a_slow_peer_wins_only_below_the_crossover)
{
    /* 11 us at 1/10 - 1/22 ns a byte: the lines cross at 201,667 bytes. */
    curve peer = line(4, 10);
    curve staged = line(15, 22);
    const curve *timings[PROTOCOL_COUNT] = {[PROTOCOL_PEER] = &peer, [PROTOCOL_STAGED] = &staged};
    for (size_t bytes = 1; bytes <= 16 * GIB; bytes *= 2)
        assert_int_equal(choose(timings, bytes).protocol,
                         bytes < 201667 ? PROTOCOL_PEER : PROTOCOL_STAGED);
    assert_int_equal(choose(timings, 201000).protocol, PROTOCOL_PEER);
    assert_int_equal(choose(timings, 202000).protocol, PROTOCOL_STAGED);
}

TEST(a_fast_peer_wins_at_every_size_in_one_piece)
{
    curve peer = line(4, 370);
    curve staged = line(12, 45);
    curve kernels = line(9, 33);
    const curve *timings[PROTOCOL_COUNT] = {
        [PROTOCOL_PEER] = &peer, [PROTOCOL_STAGED] = &staged, [PROTOCOL_ZERO_COPY] = &kernels};
    for (size_t bytes = 1; bytes <= 16 * GIB; bytes *= 2) {
        plan chosen = choose(timings, bytes);
        assert_int_equal(chosen.protocol, PROTOCOL_PEER);
        assert_int_equal(chosen.tuned.chunk, bytes);
    }
}

TEST(kernels_must_win_by_more_than_noise)
{
    curve staged = line(10, 40);
    curve barely = line(9.9, 40.4);
    curve clearly = line(8, 50);
    for (size_t bytes = 4 * KIB; bytes <= GIB; bytes *= 4) {
        const curve *timings[PROTOCOL_COUNT] = {
            [PROTOCOL_STAGED] = &staged, [PROTOCOL_ZERO_COPY] = &barely};
        assert_int_equal(choose(timings, bytes).protocol, PROTOCOL_STAGED);
        timings[PROTOCOL_ZERO_COPY] = &clearly;
        assert_int_equal(choose(timings, bytes).protocol, PROTOCOL_ZERO_COPY);
    }
}

TEST(local_is_never_passed_over)
{
    curve local = line(50, 1);
    curve staged = line(1, 100);
    const curve *timings[PROTOCOL_COUNT] = {[PROTOCOL_LOCAL] = &local, [PROTOCOL_STAGED] = &staged};
    assert_int_equal(choose(timings, MIB).protocol, PROTOCOL_LOCAL);
}

TEST(an_obstacle_outweighs_any_rate)
{
    curve peer = line(1, 900);
    candidate candidates[PROTOCOL_COUNT];
    plan chosen;
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        candidates[protocol] = (candidate){.obstacle = "closed", .timings = &peer};
    assert_false(plan_choose(candidates, MIB, &chosen));

    candidates[PROTOCOL_STAGED] = (candidate){0};
    require(plan_choose(candidates, MIB, &chosen));
    assert_int_equal(chosen.protocol, PROTOCOL_STAGED);
    assert_true(chosen.seconds == 0);
}

TEST(predictions_follow_the_line_between_and_beyond_the_samples)
{
    curve staged = line(12, 45);
    const curve *timings[PROTOCOL_COUNT] = {[PROTOCOL_STAGED] = &staged};
    for (size_t bytes = 1; bytes <= 16 * GIB; bytes *= 3)
        assert_true(fabs(choose(timings, bytes).seconds / line_seconds(12, 45, bytes) - 1) < 0.01);
}

TEST(chunks_are_the_timed_ones_or_else_grow_within_bounds)
{
    curve staged = line(12, 45);
    assert_int_equal(plan_tuning(PROTOCOL_STAGED, &staged, MAX_TIMED).chunk, 2 * MIB);
    size_t before = MIN_CHUNK;
    for (size_t bytes = MIB; bytes <= 64 * GIB; bytes *= 2) {
        size_t chunk = plan_tuning(PROTOCOL_STAGED, NULL, bytes).chunk;
        assert_in_range(chunk, before, min_size(bytes / 2, MAX_CHUNK));
        before = chunk;
    }
}

int main(void)
{
    const struct CMUnitTest planner[] = {
        cmocka_unit_test(a_slow_peer_wins_only_below_the_crossover),
        cmocka_unit_test(a_fast_peer_wins_at_every_size_in_one_piece),
        cmocka_unit_test(kernels_must_win_by_more_than_noise),
        cmocka_unit_test(local_is_never_passed_over),
        cmocka_unit_test(an_obstacle_outweighs_any_rate),
        cmocka_unit_test(predictions_follow_the_line_between_and_beyond_the_samples),
        cmocka_unit_test(chunks_are_the_timed_ones_or_else_grow_within_bounds),
    };
    return cmocka_run_group_tests(planner, NULL, NULL);
}
