/* Fixed newstyle negotiation. NBD does not say whether a client means to write, so the first that
 * may becomes the writer, and the others get the export read-only. */
#include "access/nbd/login.h"
#include "base/log.h"

#include <stdio.h>

#define OPTION_MAX_BYTES (64 * KIB)

enum outcome {
    HAGGLE_ON,
    TRANSMIT,
    HANG_UP,
};

/* An option, and the replies to it that have yet to be sent. */
struct haggle {
    struct nbd_session *session;
    uint32_t option;
    struct cursor in;
    struct buf replies;
};

static void reply(struct haggle *haggle, uint32_t type, struct view head, struct view body)
{
    buf_put_u64(&haggle->replies, NBD_OPTION_REPLY_MAGIC);
    buf_put_u32(&haggle->replies, haggle->option);
    buf_put_u32(&haggle->replies, type);
    buf_put_u32(&haggle->replies, (uint32_t)(head.size + body.size));
    buf_put_view(&haggle->replies, head);
    buf_put_view(&haggle->replies, body);
}

static void reply_numbered(struct haggle *haggle, uint32_t type, uint32_t number, const char *text)
{
    uint8_t head[4];
    store_u32(head, number);
    reply(haggle, type, view_of(head, sizeof head), view_text(text));
}

static enum outcome agree(struct haggle *haggle, enum outcome outcome)
{
    reply(haggle, NBD_REP_ACK, (struct view){0}, (struct view){0});
    return outcome;
}

static enum outcome refuse(struct haggle *haggle, enum nbd_refusal refusal, const char *why)
{
    json_auto_t *text = json_lossy_string(view_text(why));
    reply(haggle, NBD_REPLY_IS_ERROR | refusal, json_view(text), (struct view){0});
    return HAGGLE_ON;
}

static enum outcome refuse_form(struct haggle *haggle)
{
    return refuse(haggle, NBD_ERR_INVALID, "the option's data is malformed");
}

static bool send_replies(struct haggle *haggle)
{
    bool sent = link_send(&haggle->session->link, buf_view(&haggle->replies), (struct view){0});
    haggle->replies.size = 0;
    return sent;
}

static struct view take_string(struct cursor *in)
{
    return cursor_bytes(in, cursor_u32(in));
}

static enum outcome start_tls(struct haggle *haggle)
{
    struct nbd_session *session = haggle->session;
    if (session->service->tls == NULL)
        return refuse(haggle, NBD_ERR_POLICY, "this server has no TLS");
    if (session->link.tls != NULL || !cursor_done(&haggle->in))
        return refuse(haggle, NBD_ERR_INVALID, "TLS is started once, and with no data");
    agree(haggle, HAGGLE_ON);
    return send_replies(haggle) && login_start_tls(session) ? HAGGLE_ON : HANG_UP;
}

static enum outcome abort_session(struct haggle *haggle)
{
    return agree(haggle, HANG_UP);
}

static enum outcome use_structured_replies(struct haggle *haggle)
{
    if (!cursor_done(&haggle->in))
        return refuse_form(haggle);
    haggle->session->is_structured = true;
    return agree(haggle, HAGGLE_ON);
}

static enum outcome list_exports(struct haggle *haggle)
{
    OWNED(vec_free) struct volume_list volumes = {0};
    struct error err;
    if (!cursor_done(&haggle->in))
        return refuse_form(haggle);
    if (volumes_list(haggle->session->service->volumes, (struct view){0}, &volumes, &err) != OK)
        return refuse(haggle, NBD_ERR_POLICY, err.message);
    vec_each(volume, &volumes) {
        const char *name = volume->name.text;
        if (login_may(haggle->session, RIGHT_DESCRIBE, view_text(name)))
            reply_numbered(haggle, NBD_REP_SERVER, (uint32_t)strlen(name), name);
    }
    return agree(haggle, HAGGLE_ON);
}

/* Every export has the one context, so this tells nothing of which there are. */
static enum outcome match_contexts(struct haggle *haggle)
{
    struct nbd_session *session = haggle->session;
    bool selects = haggle->option == NBD_OPT_SET_META_CONTEXT;
    struct view name = take_string(&haggle->in);
    uint32_t count = cursor_u32(&haggle->in);
    bool matches = count == 0 && !selects;
    for (; count > 0 && !haggle->in.failed; count--) {
        struct view query = take_string(&haggle->in);
        matches |= view_is(query, NBD_ALLOCATION) || (view_is(query, "base:") && !selects);
    }
    if (selects)
        session->allocation_of = (struct volume_name){0};
    if (!cursor_done(&haggle->in))
        return refuse_form(haggle);
    if (selects && !session->is_structured)
        return refuse(haggle, NBD_ERR_INVALID, "structured replies must be chosen first");
    if (matches)
        reply_numbered(haggle, NBD_REP_META_CONTEXT, selects ? NBD_ALLOCATION_ID : 0,
                       NBD_ALLOCATION);
    if (matches && selects)
        snprintf(session->allocation_of.text, sizeof session->allocation_of.text, "%.*s",
                 VIEW_ARGS(name));
    return agree(haggle, HAGGLE_ON);
}

/* An export, as this client would get it. */
struct offer {
    struct volume volume;
    bool is_writable;
    struct volume_writer other; /* the writer that keeps it from being so */
};

/* The right comes first, so that a refusal does not tell whether there is such a volume. */
static enum status make_offer(struct nbd_session *session, struct view name, enum right right,
                              struct offer *out, struct error *err)
{
    struct volumes *volumes = session->service->volumes;
    *out = (struct offer){0};
    TRY(login_require(session, right, name, err));
    TRY(volume_find(volumes, name, &out->volume, err));
    out->is_writable = !volume_is_snapshot(&out->volume) && login_may(session, RIGHT_WRITE, name);
    return volume_find_writer(volumes, &out->volume, &out->other, err);
}

static enum status open_export(struct nbd_session *session, struct view name, struct offer *out,
                               struct error *err)
{
    struct volumes *volumes = session->service->volumes;
    TRY(make_offer(session, name, RIGHT_READ, out, err));
    if (out->is_writable) {
        struct volume_writer who = login_describe(session);
        enum status status = device_open_writer(volumes, name, who.text, &session->device, err);
        if (status == ERR_EXISTS)
            log_info("%s gets a volume read-only: %s", who.text, err->message);
        else
            TRY(status);
    }
    if (session->device == NULL)
        TRY(device_open_reader(volumes, name, &session->device, err));
    out->volume = *device_volume(session->device);
    out->is_writable = device_is_writable(session->device);
    if (!view_is(name, session->allocation_of.text))
        session->allocation_of = (struct volume_name){0};
    login_begin_transmission(session);
    return OK;
}

/* A volume takes one connection, as a second would not be its writer. */
static void put_offer(struct buf *out, const struct offer *offer)
{
    unsigned changing = NBD_SEND_FUA | NBD_SEND_TRIM | NBD_SEND_WRITE_ZEROES | NBD_SEND_FAST_ZERO;
    unsigned flags = NBD_HAS_FLAGS | NBD_SEND_FLUSH;
    flags |= offer->is_writable ? changing : NBD_READ_ONLY;
    flags |= volume_is_snapshot(&offer->volume) ? NBD_CAN_MULTI_CONN : 0;
    buf_put_u64(out, offer->volume.size);
    buf_put_u16(out, (uint16_t)flags);
}

static void reply_with_info(struct haggle *haggle, const struct offer *offer)
{
    OWNED(buf_free) struct buf info = {0};
    buf_put_u16(&info, NBD_INFO_EXPORT);
    put_offer(&info, offer);
    reply(haggle, NBD_REP_INFO, buf_view(&info), (struct view){0});
    /* These are the protocol's defaults, so they bind no client that did not ask. */
    info.size = 0;
    buf_put_u16(&info, NBD_INFO_BLOCK_SIZE);
    buf_put_u32(&info, 1);
    buf_put_u32(&info, VOLUME_BLOCK_BYTES);
    buf_put_u32(&info, NBD_PAYLOAD_MAX_BYTES);
    reply(haggle, NBD_REP_INFO, buf_view(&info), (struct view){0});
    if (offer->is_writable || offer->other.text[0] == 0)
        return;
    info.size = 0;
    buf_put_u16(&info, NBD_INFO_DESCRIPTION);
    buf_printf(&info, "open for writing, by %s", offer->other.text);
    reply(haggle, NBD_REP_INFO, buf_view(&info), (struct view){0});
}

static enum outcome describe_export(struct haggle *haggle)
{
    struct view name = take_string(&haggle->in);
    cursor_bytes(&haggle->in, cursor_u16(&haggle->in) * sizeof(uint16_t));
    if (!cursor_done(&haggle->in))
        return refuse_form(haggle);
    bool goes = haggle->option == NBD_OPT_GO;
    struct offer offer;
    struct error err;
    enum status status = goes ? open_export(haggle->session, name, &offer, &err)
                              : make_offer(haggle->session, name, RIGHT_DESCRIBE, &offer, &err);
    if (status != OK)
        return refuse(haggle, status == ERR_INVALID ? NBD_ERR_POLICY : NBD_ERR_UNKNOWN,
                      err.message);
    offer.is_writable &= goes || offer.other.text[0] == 0;
    reply_with_info(haggle, &offer);
    return agree(haggle, goes ? TRANSMIT : HAGGLE_ON);
}

/* The old way, which has no room for an error. */
static enum outcome choose_export(struct haggle *haggle)
{
    struct offer offer;
    if (open_export(haggle->session, cursor_rest(&haggle->in), &offer, &(struct error){0}) != OK)
        return HANG_UP;
    put_offer(&haggle->replies, &offer);
    if (!haggle->session->omits_padding)
        memset(buf_extend(&haggle->replies, NBD_PADDING_BYTES), 0, NBD_PADDING_BYTES);
    return TRANSMIT;
}

static enum outcome answer(struct haggle *haggle)
{
    static enum outcome (*const handlers[])(struct haggle *) = {
        [NBD_OPT_EXPORT_NAME] = choose_export,
        [NBD_OPT_ABORT] = abort_session,
        [NBD_OPT_LIST] = list_exports,
        [NBD_OPT_STARTTLS] = start_tls,
        [NBD_OPT_INFO] = describe_export,
        [NBD_OPT_GO] = describe_export,
        [NBD_OPT_STRUCTURED_REPLY] = use_structured_replies,
        [NBD_OPT_LIST_META_CONTEXT] = match_contexts,
        [NBD_OPT_SET_META_CONTEXT] = match_contexts,
    };
    const struct nbd_session *session = haggle->session;
    uint32_t option = haggle->option;
    if (session->service->tls != NULL && session->link.tls == NULL && option != NBD_OPT_STARTTLS &&
        option != NBD_OPT_ABORT) {
        const char *why = session->caller ? "authentication is on, so clients need TLS with the "
                                            "pre-shared key that 'streamlake user self' shows"
                                          : "this server needs TLS";
        return option == NBD_OPT_EXPORT_NAME ? HANG_UP : refuse(haggle, NBD_ERR_TLS_REQD, why);
    }
    if (option >= COUNT_OF(handlers) || handlers[option] == NULL)
        return refuse(haggle, NBD_ERR_UNSUP, "this server does not have that option");
    return handlers[option](haggle);
}

static enum outcome take_option(struct nbd_session *session)
{
    uint8_t header[NBD_OPTION_HEADER_BYTES];
    if (!link_receive(&session->link, header, sizeof header))
        return HANG_UP;
    struct cursor in = cursor_of(view_of(header, sizeof header));
    bool is_option = cursor_u64(&in) == NBD_OPTION_MAGIC;
    struct haggle haggle = {session, cursor_u32(&in)};
    uint32_t size = cursor_u32(&in);
    OWNED(buf_free) struct buf data = {0};
    if (!is_option || size > OPTION_MAX_BYTES ||
        !link_receive(&session->link, buf_extend(&data, size), size) || !login_holds(session))
        return HANG_UP;
    haggle.in = cursor_of(buf_view(&data));
    enum outcome outcome = answer(&haggle);
    bool sent = send_replies(&haggle);
    buf_free(&haggle.replies);
    return sent ? outcome : HANG_UP;
}

static bool greet(struct nbd_session *session)
{
    const uint32_t known = NBD_FIXED_NEWSTYLE | NBD_NO_ZEROES;
    OWNED(buf_free) struct buf greeting = {0};
    buf_put_u64(&greeting, NBD_MAGIC);
    buf_put_u64(&greeting, NBD_OPTION_MAGIC);
    buf_put_u16(&greeting, known);
    uint8_t bytes[4];
    if (!link_send(&session->link, buf_view(&greeting), (struct view){0}) ||
        !link_receive(&session->link, bytes, sizeof bytes))
        return false;
    struct cursor in = cursor_of(view_of(bytes, sizeof bytes));
    uint32_t flags = cursor_u32(&in);
    session->omits_padding = flags & NBD_NO_ZEROES;
    return (flags & ~known) == 0;
}

bool nbd_session_negotiate(struct nbd_session *session)
{
    enum outcome outcome = greet(session) ? HAGGLE_ON : HANG_UP;
    while (outcome == HAGGLE_ON)
        outcome = take_option(session);
    return outcome == TRANSMIT;
}
