/* Checks in service for messages. Each end digests its own buffer, and the receiver compares. */
#include <stdlib.h>

#include "comm/internal.h"
#include "select/verify.h"

static bool is_direct(const message *m)
{
    bool device_net =
        m->cts.flags & CTS_DEVICE_NET || (m->uses_own_memory && !on_host(own_memory(m)));
    return m->cts.transport == FERRY_TRANSPORT_IPC || device_net;
}

void digest_choose(message *m)
{
    /* Between ranks of one context, the copy checks itself. */
    if (m->cts.transport == FERRY_TRANSPORT_LOCAL || m->op->channel == CHANNEL_PROOF)
        return;
    bool direct = is_direct(m) || m->retried;
    const settings *config = &m->comm->engine->config;
    /* If large messages counted, they could take every turn that small ones are due. */
    bool takes_turns =
        direct && !m->retried && verify_kind(config, true, m->step->desc.size, 1) == CHECK_NONE;
    check_kind kind = verify_kind(config, direct, m->step->desc.size,
                                  takes_turns ? m->peer->small_direct_messages++ : 0);
    if (m->rts.check > kind && m->rts.check <= CHECK_FULL)
        kind = m->rts.check;
    m->cts.check = check_spec_for(kind, &m->step->desc, m->rts.mean_run, comm_random(m->comm));
}

/* A transfer of its own, since a sender's ring drains only after the receiver has the digest. */
ferry_status digest_begin_sending(message *m)
{
    if (m->cts.check.kind == CHECK_NONE)
        return FERRY_OK;
    transfer *t = m->digesting = malloc(sizeof *t);
    if (!t)
        return fail(FERRY_NO_MEMORY, "no memory to check a message");
    plan whole = plan_single_copy(m->step->desc.size);
    transfer_init(t, m->comm->engine, &m->step->desc, &whole);
    t->check = m->cts.check;
    check_add(t, SIDE_SRC);
    transfer_fix_chunking(t, NULL, t->desc.size, 1);
    return FERRY_OK;
}

bool digest_advance(message *m, bool *moved)
{
    transfer *t = m->digesting;
    if (!t)
        return true;
    *moved |= transfer_advance(t);
    if (t->status != FERRY_OK)
        comm_fail(m->comm, m->comm->rank, "failed: %s", t->message);
    if (t->state != TRANSFER_DRAINED)
        return false;
    if (!comm_failed(m->comm))
        message_send_packet(
            m, &(packet){.kind = PACKET_DIGEST, .digest = t->checked[SIDE_SRC].digest});
    transfer_destroy(t);
    free(t);
    m->digesting = NULL;
    return true;
}

bool digest_retire_transport(message *m)
{
    const char *detail = check_mismatch_text(&m->cts.check);
    if (!is_direct(m))
        return false;
    m->peer->info.verdict = FERRY_VERDICT_CORRUPT;
    if (m->cts.transport == FERRY_TRANSPORT_IPC)
        pair_retire(m->comm->header.context->pairs, m->pair, PROTOCOL_IPC, detail);
    else
        proof_retire(m, detail);
    return true;
}
