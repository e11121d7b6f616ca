/* What follows from the ranks' entries: the link that all plan with, and who must not spin. */
#include <math.h>
#include <string.h>

#include "comm/window/internal.h"

static bool share_card(const rank_entry *a, const rank_entry *b)
{
    return strncmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
}

/* Two processes take turns on a card, so one that spun for the other would waste its whole turn. */
static bool take_turns(const rank_entry *a, const rank_entry *b)
{
    return share_card(a, b) && a->context_id != b->context_id;
}

static bool must_gate(const rank_entry *a, const rank_entry *b)
{
    return !a->can_spin || !b->can_spin || take_turns(a, b);
}

/* A peer's figure counts only within reason. */
static double within(double value, double low, double high)
{
    return value > low ? fmin(value, high) : low;
}

static uint32_t groups_within(const rank_entry *entry, uint32_t sharers)
{
    return (uint32_t)within((double)entry->multiprocessors * WINDOW_RESIDENT / sharers, 1, 1e6);
}

uint32_t window_resident_groups(const communicator *c)
{
    const window *w = c->window;
    const rank_entry *own = &w->header->entries[w->rank];
    uint32_t sharers = 0; /* a rank that has named no device may be one */
    for (int r = 0; r < w->ranks; r++)
        sharers += r == w->rank || c->peers[r].device_api == FERRY_API_NONE ||
                   strcmp(c->peers[r].device_uuid, own->uuid) == 0;
    return groups_within(own, sharers);
}

window_link window_agree_on_link(const window *w)
{
    const rank_entry *entries = w->header->entries;
    window_link link = {.rate = INFINITY,
                        .codec_rate = INFINITY,
                        .cpu_sum_rate = INFINITY,
                        .ranks = (uint32_t)w->ranks,
                        .peer_memory = w->peer_memory,
                        .groups = WINDOW_GROUPS((uint32_t)w->ranks)};
    for (const rank_entry *each = entries; each < entries + w->ranks; each++) {
        uint32_t sharers = 0;
        for (const rank_entry *other = entries; other < entries + w->ranks; other++) {
            sharers += share_card(each, other);
            link.gated |= must_gate(each, other);
            link.takes_turns |= take_turns(each, other);
        }
        link.sharers = sharers > link.sharers ? sharers : link.sharers;
        link.groups = (uint32_t)min_size(link.groups, groups_within(each, sharers));
        link.crowded |= groups_within(each, sharers) < 2 * link.ranks;
        link.latency = fmax(
            link.latency, within(w->peer_memory ? each->peer_latency : each->latency, 1e-7, 1e-3));
        link.rate =
            fmin(link.rate, within(w->peer_memory ? each->peer_rate : each->rate, 1e6, 1e13));
        link.codec_rate = fmin(link.codec_rate, within(each->codec_rate, 0, 1e13));
        link.cpu_sum_rate = fmin(link.cpu_sum_rate, within(each->cpu_sum_rate, 0, 1e13));
        link.forces_cpu_sum |= each->forces_cpu_sum;
    }
    return link;
}

uint32_t ranks_with_devices(const communicator *c)
{
    uint32_t named = 0;
    for (int r = 0; r < c->size; r++)
        named |= (uint32_t)(c->peers[r].device_api != FERRY_API_NONE) << r;
    return named;
}

/* Where a rank may come later, two that exchange messages decide without the others. */
bool window_is_gated_with(const communicator *c, int rank)
{
    const window *w = c->window;
    const rank_entry *entries = w->header->entries;
    return ranks_with_devices(c) == all_ranks(w) ? w->link.gated || w->link.crowded
                                                 : must_gate(&entries[w->rank], &entries[rank]);
}
