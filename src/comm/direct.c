/*
 * `ipc` and `local`: the sender lends its buffer, and the receiver makes an ordinary copy from it.
 * A buffer lent to another process stays held until that process has closed it.
 */
#include <stdio.h>
#include <stdlib.h>

#include "comm/internal.h"
#include "route/packing.h"
#include "route/route.h"

static const allocation *loan_in(const peer *from, const offer *made)
{
    if (!from->same_context || !(made->flags & OFFER_POINTS))
        return NULL;
    return (const allocation *)(uintptr_t)made->lent.id; /* NOLINT(performance-no-int-to-ptr) */
}

void direct_drop_loan(communicator *c, const peer *from, const offer *unused)
{
    if (loan_in(from, unused))
        c->services.drop(loan_in(from, unused));
}

void direct_take_loan(message *m)
{
    m->borrowed = loan_in(m->peer, &m->offered);
}

static ferry_status find_export(message *m)
{
    const allocation *memory = own_memory(m);
    export *found = m->peer->exports;
    while (found && (found->memory != memory || found->recalled))
        found = found->next;
    if (!found) {
        shared_memory lent;
        TRY(memory->endpoint->backend->share(memory, &lent));
        found = malloc(sizeof *found);
        if (!found)
            return fail(FERRY_NO_MEMORY, "the sender has no memory to lend a buffer");
        *found = (export){.memory = memory, .lent = lent, .next = m->peer->exports};
        m->comm->services.hold(memory);
        m->peer->exports = found;
    }
    found->users++;
    m->exported = found;
    return FERRY_OK;
}

static ferry_status lend(message *m)
{
    const allocation *memory = own_memory(m);
    if (m->step->work.layout)
        return fail(FERRY_UNSUPPORTED, "the sender's region has to be gathered");
    if (m->peer->same_context) { /* the hold travels with the offer */
        m->comm->services.hold(memory);
        m->offered.lent.id = (uintptr_t)memory;
        m->offered.flags |= OFFER_POINTS;
    } else if (memory->endpoint->backend->share) {
        TRY(find_export(m));
        m->offered.lent = m->exported->lent;
        m->offered.flags |= OFFER_LENDS;
    } else {
        return fail(FERRY_UNSUPPORTED, "the sender's buffer is not CUDA memory");
    }
    m->offered.lent.offset += m->step->work.src_offset;
    return FERRY_OK;
}

void direct_lend(message *m)
{
    if (lend(m) != FERRY_OK)
        snprintf(m->offered.obstacle, sizeof m->offered.obstacle, "%s", error_text());
}

static ferry_status open_import(message *m, endpoint *at, import **out)
{
    import *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return fail(FERRY_NO_MEMORY, "the receiver has no memory to open a buffer");
    *fresh = (import){.id = m->offered.lent.id, .memory.endpoint = at, .next = m->peer->imports};
    ferry_status status = at->backend->import(&m->offered.lent, &fresh->memory);
    if (status != FERRY_OK) {
        free(fresh);
        return fail(FERRY_UNSUPPORTED, "the receiver cannot open the sender's memory: %s",
                    error_text());
    }
    endpoint_hold(at);
    *out = m->peer->imports = fresh;
    return FERRY_OK;
}

ferry_status direct_borrow(message *m)
{
    endpoint *at = own_memory(m)->endpoint;
    import *found = m->peer->imports;
    while (found && (found->id != m->offered.lent.id || found->memory.endpoint != at))
        found = found->next;
    if (!found)
        TRY(open_import(m, at, &found));
    found->users++;
    m->imported = found;
    return FERRY_OK;
}

/* Closes the idle imports with this id, or all for 0; or, with `borrowed_only`, those of callers'
 * contexts. */
static void close_imports(communicator *c, peer *from, uint64_t id, bool borrowed_only)
{
    for (import **at = &from->imports; *at;) {
        import *each = *at;
        endpoint *opened_in = each->memory.endpoint;
        if (each->users > 0 || (id && each->id != id) ||
            (borrowed_only && opened_in->life != ENDPOINT_BORROWED)) {
            at = &each->next;
            continue;
        }
        *at = each->next;
        opened_in->backend->unimport(&each->memory);
        endpoint_release(c->engine, opened_in);
        free(each);
    }
}

void direct_close_imports(communicator *c, peer *from)
{
    close_imports(c, from, 0, false);
}

void direct_release(message *m)
{
    if (m->borrowed)
        m->comm->services.drop(m->borrowed);
    if (m->exported) {
        /* A peer that never answered may have opened it too. */
        m->exported->opened |= m->terms.transport != FERRY_TRANSPORT_SHM;
        m->exported->users--;
    }
    if (m->imported) {
        m->imported->users--;
        close_imports(m->comm, m->peer, 0, true);
    }
}

static bool hand_on_import(const communicator *c, peer *to, const export *which)
{
    for (export *each = to->exports; each; each = each->next) {
        if (each != which && !each->recalled && each->lent.id == which->lent.id &&
            (each->users > 0 || !c->services.released(each->memory))) {
            each->opened = true; /* it now answers for the peer's import */
            return true;
        }
    }
    return false;
}

static void drop_export(communicator *c, export **at)
{
    export *gone = *at;
    *at = gone->next;
    c->services.drop(gone->memory);
    free(gone);
}

void direct_recall_released(communicator *c, peer *from)
{
    for (export **at = &from->exports; *at;) {
        export *each = *at;
        if (each->users > 0 || !c->services.released(each->memory)) {
            at = &each->next;
        } else if (!each->opened || from->lost_at ||
                   (!each->recalled && hand_on_import(c, from, each))) {
            drop_export(c, at);
        } else {
            if (!each->recalled)
                post_send_kind(c, from, PACKET_FORGET, each->lent.id);
            else if (!segment_exists(from->life_id))
                peer_lose(from, "its process has ended");
            each->recalled = true;
            at = &each->next;
        }
    }
}

static void drop_exports(communicator *c, peer *to, uint64_t recalled_id)
{
    for (export **at = &to->exports; *at;) {
        const export *each = *at;
        if (each->users == 0 && (!recalled_id || (each->recalled && each->lent.id == recalled_id)))
            drop_export(c, at);
        else
            at = &(*at)->next;
    }
}

void direct_drop_exports(communicator *c, peer *to)
{
    drop_exports(c, to, 0);
}

void direct_hear(communicator *c, peer *from, const packet *heard)
{
    if (heard->id == 0)
        return;
    if (heard->kind == PACKET_FORGOTTEN) {
        drop_exports(c, from, heard->id);
        return;
    }
    close_imports(c, from, heard->id, false);
    post_send_kind(c, from, PACKET_FORGOTTEN, heard->id);
}

/* A sender that has failed has its buffer back, and may have overwritten it during the copy. */
bool direct_is_revoked(const message *m)
{
    return (m->terms.transport == FERRY_TRANSPORT_IPC ||
            m->terms.transport == FERRY_TRANSPORT_LOCAL) &&
           m->peer->box.memory.data && mailbox_revoked(&m->peer->box);
}

static ferry_status begin_sending(message *m)
{
    m->announced = 1;
    message_send_packet(m, &(packet){.kind = PACKET_START});
    return FERRY_OK;
}

static ferry_status begin_receiving(message *m, const geometry *cut)
{
    (void)cut;
    const comm_services *services = &m->comm->services;
    job work = m->step->work;
    work.src = m->imported ? &m->imported->memory : m->borrowed;
    work.src_offset = m->offered.lent.offset;
    if (work.src_offset > work.src->size || work.size > work.src->size - work.src_offset)
        return fail(FERRY_RANK_FAILED, "it lent a range that lies outside its buffer");
    if (m->step->reducing.operand) { /* the route then writes to plain scratch memory */
        m->destination = *work.dst;
        m->destination.kind = FERRY_MEMORY_DEFAULT;
        m->destination.pinned_for = NULL;
        work.dst = &m->destination;
    }
    plan chosen;
    TRY(services->plan(services->context, &work, &chosen));
    transfer *t = message_begin_transfer(m, &work, &chosen);
    route_of(chosen.way)->build(t);
    relay_add_sink(m);
    m->last_credit = 1;
    return FERRY_OK;
}

const transport direct_transport = {begin_sending, begin_receiving};
