/* Serves a session's requests. Its threads take turns to receive.
 *
 * 1. Changes are applied within the turn, so in the order that they were sent. A thread gives its
 *    turn up before it waits for a flush or for a random read.
 * 2. Payloads pass in pieces, so a thread's memory does not depend on a request's size.
 */
#include "access/nbd/login.h"
#include "base/log.h"
#include "base/metrics.h"

#include <stdio.h>

#define PIECE_BYTES (512 * KIB)

enum {
    THREADS = 8,
    DESCRIPTORS_MAX = 4096, /* in one reply of block status */
    DONE = 1,               /* the flag of a reply's last chunk */
};

struct traffic {
    struct nbd_session *session;
    pthread_mutex_t turn;
    pthread_mutex_t sending;
    uint64_t read_end; /* of the last read; it goes with the turn */
    atomic_bool is_over;
    atomic_bool has_logged;
};

/* A thread, and the request that it has. */
struct server_thread {
    struct traffic *traffic;
    struct device *device;
    bool has_turn;
    struct buf head; /* of a reply */
    struct buf piece;

    uint16_t flags;
    uint16_t command;
    uint64_t cookie;
    uint64_t offset;
    uint32_t size;
    enum nbd_error error; /* that it was answered with, or 0 */
};

static void give_up_turn(struct server_thread *self)
{
    if (self->has_turn)
        pthread_mutex_unlock(&self->traffic->turn);
    self->has_turn = false;
}

static void break_off(struct traffic *traffic)
{
    traffic->is_over = true;
    link_cut(&traffic->session->link);
}

/* Needs `sending`. The head goes first, and is used up. */
static void send_locked(struct server_thread *self, struct view body)
{
    if (!link_send(&self->traffic->session->link, buf_view(&self->head), body))
        break_off(self->traffic);
    self->head.size = 0;
}

static void send_reply(struct server_thread *self, struct view body)
{
    LOCKED(&self->traffic->sending);
    send_locked(self, body);
}

static void put_simple_head(struct server_thread *self, uint32_t error)
{
    buf_put_u32(&self->head, NBD_SIMPLE_REPLY_MAGIC);
    buf_put_u32(&self->head, error);
    buf_put_u64(&self->head, self->cookie);
}

static void put_chunk_head(struct server_thread *self, enum nbd_chunk type, bool is_last,
                           size_t size)
{
    buf_put_u32(&self->head, NBD_CHUNK_MAGIC);
    buf_put_u16(&self->head, is_last ? DONE : 0);
    buf_put_u16(&self->head, (uint16_t)type);
    buf_put_u64(&self->head, self->cookie);
    buf_put_u32(&self->head, (uint32_t)size);
}

static void send_error(struct server_thread *self, enum nbd_error error, const char *why)
{
    self->error = error;
    if (!self->traffic->session->is_structured) {
        put_simple_head(self, error);
        send_reply(self, (struct view){0});
        return;
    }
    json_auto_t *text = json_lossy_string(view_text(why));
    put_chunk_head(self, NBD_CHUNK_ERROR, true, 6 + json_view(text).size);
    buf_put_u32(&self->head, error);
    buf_put_u16(&self->head, (uint16_t)json_view(text).size);
    send_reply(self, json_view(text));
}

/* Once for each session, as a client may go on asking. */
static void log_failure(const struct server_thread *self, const struct error *err)
{
    if (!atomic_exchange(&self->traffic->has_logged, true))
        log_warn("volume %s: %s", device_volume(self->device)->name.text, err->message);
}

static void send_failure(struct server_thread *self, const struct error *err)
{
    log_failure(self, err);
    send_error(self, err->code == ERR_FULL ? NBD_ENOSPC : NBD_EIO, err->message);
}

/* Pieces end on boundaries, so that none cuts a block in two. */
static size_t piece_size(const struct server_thread *self, size_t done)
{
    return MIN(self->size - done, PIECE_BYTES - (self->offset + done) % VOLUME_BLOCK_BYTES);
}

static enum status read_piece(struct server_thread *self, size_t done, struct error *err)
{
    size_t size = piece_size(self, done);
    self->piece.size = 0;
    return device_read(self->device, self->offset + done, size, buf_extend(&self->piece, size),
                       err);
}

/* Once a simple reply has begun, an error can only be told by hanging up. */
static enum status read_simply(struct server_thread *self, struct error *err)
{
    TRY(read_piece(self, 0, err));
    LOCKED(&self->traffic->sending);
    put_simple_head(self, 0);
    send_locked(self, buf_view(&self->piece));
    for (size_t done = self->piece.size; done < self->size; done += self->piece.size) {
        if (read_piece(self, done, err) != OK) {
            log_failure(self, err);
            break_off(self->traffic);
            break;
        }
        send_locked(self, buf_view(&self->piece));
    }
    return OK;
}

static enum status read_in_chunks(struct server_thread *self, struct error *err)
{
    if (self->size == 0) {
        put_chunk_head(self, NBD_CHUNK_NONE, true, 0);
        send_reply(self, (struct view){0});
    }
    for (size_t done = 0; done < self->size; done += self->piece.size) {
        TRY(read_piece(self, done, err));
        put_chunk_head(self, NBD_CHUNK_DATA, done + self->piece.size == self->size,
                       sizeof self->offset + self->piece.size);
        buf_put_u64(&self->head, self->offset + done);
        send_reply(self, buf_view(&self->piece));
    }
    return OK;
}

/* A read that follows the last has been fetched ahead, and passing the turn would cost more. */
static enum status serve_read(struct server_thread *self, struct error *err)
{
    bool follows = self->offset == self->traffic->read_end;
    self->traffic->read_end = self->offset + self->size;
    if (!follows)
        give_up_turn(self);
    return self->traffic->session->is_structured ? read_in_chunks(self, err)
                                                 : read_simply(self, err);
}

static enum status serve_block_status(struct server_thread *self, struct error *err)
{
    give_up_turn(self);
    self->piece.size = 0;
    buf_put_u32(&self->piece, NBD_ALLOCATION_ID);
    size_t left = self->flags & NBD_REQ_ONE ? 1 : DESCRIPTORS_MAX;
    struct stretch stretch;
    for (uint64_t done = 0; done < self->size && left-- > 0; done += stretch.size) {
        TRY(device_stretch(self->device, self->offset + done, self->size - done, &stretch, err));
        buf_put_u32(&self->piece, (uint32_t)stretch.size);
        buf_put_u32(&self->piece, stretch.is_hole ? NBD_STATE_HOLE | NBD_STATE_ZERO : 0);
    }
    put_chunk_head(self, NBD_CHUNK_BLOCK_STATUS, true, self->piece.size);
    send_reply(self, buf_view(&self->piece));
    return OK;
}

static enum status acknowledge(struct server_thread *self, struct error *err)
{
    if (self->command == NBD_CMD_FLUSH || self->flags & NBD_FUA) {
        give_up_turn(self);
        TRY(device_flush(self->device, err));
    }
    put_simple_head(self, 0);
    send_reply(self, (struct view){0});
    return OK;
}

/* Takes in all of the payload, whatever becomes of it. */
static enum status receive_payload(struct server_thread *self, bool is_wanted, struct error *err)
{
    enum status status = OK;
    for (size_t done = 0; done < self->size; done += self->piece.size) {
        size_t size = piece_size(self, done);
        self->piece.size = 0;
        if (!link_receive(&self->traffic->session->link, buf_extend(&self->piece, size), size)) {
            self->traffic->is_over = true;
            break;
        }
        if (is_wanted && status == OK)
            status = device_write(self->device, self->offset + done, buf_view(&self->piece), err);
    }
    return status;
}

static enum status serve_write(struct server_thread *self, struct error *err)
{
    TRY(receive_payload(self, true, err));
    return self->traffic->is_over ? OK : acknowledge(self, err);
}

/* Every write takes new space, so there is nothing that NBD_NO_HOLE could set aside. */
static enum status serve_zeroes(struct server_thread *self, struct error *err)
{
    TRY(device_zero(self->device, self->offset, self->size, err));
    return acknowledge(self, err);
}

static const struct command {
    const char *name;
    /* After a failure, the reply's last chunk has not been sent. */
    enum status (*serve)(struct server_thread *self, struct error *err);
    unsigned flags; /* besides NBD_FUA, which any may have */
    bool changes;
    enum nbd_error past_end;
} commands[] = {
    [NBD_CMD_READ] = {"read", serve_read, 0, false, NBD_EINVAL},
    [NBD_CMD_WRITE] = {"write", serve_write, 0, true, NBD_ENOSPC},
    [NBD_CMD_FLUSH] = {"flush", acknowledge, 0, false, NBD_EINVAL},
    [NBD_CMD_TRIM] = {"trim", serve_zeroes, 0, true, NBD_EINVAL},
    [NBD_CMD_WRITE_ZEROES] = {"write_zeroes", serve_zeroes, NBD_NO_HOLE | NBD_FAST_ZERO, true,
                              NBD_ENOSPC},
    [NBD_CMD_BLOCK_STATUS] = {"block_status", serve_block_status, NBD_REQ_ONE, false, NBD_EINVAL},
};

struct fault {
    enum nbd_error error;
    const char *why; /* NULL if there is none */
};

static struct fault find_fault(const struct server_thread *self)
{
    if (self->command >= COUNT_OF(commands) || commands[self->command].serve == NULL)
        return (struct fault){NBD_EINVAL, "this server does not have that command"};
    const struct command *command = &commands[self->command];
    uint64_t end = device_volume(self->device)->size;
    if (self->flags & ~(command->flags | NBD_FUA))
        return (struct fault){NBD_EINVAL, "the command does not take those flags"};
    if (command->changes && !device_is_writable(self->device))
        return (struct fault){NBD_EPERM, "the export is read-only"};
    if (self->offset > end || self->size > end - self->offset)
        return (struct fault){command->past_end, "the range goes past the end of the volume"};
    if (self->command == NBD_CMD_READ && self->size > NBD_PAYLOAD_MAX_BYTES)
        return (struct fault){NBD_EOVERFLOW, "a read is limited to 32 MiB"};
    if (self->command == NBD_CMD_BLOCK_STATUS &&
        (self->size == 0 || self->traffic->session->allocation_of.text[0] == 0))
        return (struct fault){NBD_EINVAL, "block status needs a range, and " NBD_ALLOCATION};
    return (struct fault){0};
}

static void count_request(const struct server_thread *self, int64_t began_us)
{
    const char *name = self->command < COUNT_OF(commands) ? commands[self->command].name : NULL;
    char code[16];
    snprintf(code, sizeof code, "%d", (int)self->error);
    if (self->error == 0 && (self->command == NBD_CMD_READ || self->command == NBD_CMD_WRITE))
        metric_count(self->command == NBD_CMD_READ ? METRIC_VOLUME_READ : METRIC_VOLUME_WRITTEN,
                     self->size);
    metric_request("nbd", name ? name : "other", self->error ? code : NULL, began_us);
}

static void serve_request(struct server_thread *self)
{
    int64_t began_us = steady_us();
    self->error = 0;
    struct error err;
    struct fault fault = find_fault(self);
    if (fault.why == NULL) {
        if (commands[self->command].serve(self, &err) != OK)
            send_failure(self, &err);
    } else if (self->command != NBD_CMD_WRITE || receive_payload(self, false, &err) == OK) {
        send_error(self, fault.error, fault.why);
    }
    count_request(self, began_us);
}

/* False if there will be no more. */
static bool receive_request(struct server_thread *self)
{
    struct traffic *traffic = self->traffic;
    if (!self->has_turn)
        pthread_mutex_lock(&traffic->turn);
    self->has_turn = true;
    uint8_t bytes[NBD_REQUEST_BYTES];
    if (traffic->is_over || !link_receive(&traffic->session->link, bytes, sizeof bytes))
        return false;
    struct cursor in = cursor_of(view_of(bytes, sizeof bytes));
    bool is_request = cursor_u32(&in) == NBD_REQUEST_MAGIC;
    self->flags = cursor_u16(&in);
    self->command = cursor_u16(&in);
    self->cookie = cursor_u64(&in);
    self->offset = cursor_u64(&in);
    self->size = cursor_u32(&in);
    return is_request && self->command != NBD_CMD_DISC && login_holds(traffic->session) &&
           (self->command != NBD_CMD_WRITE || self->size <= NBD_PAYLOAD_MAX_BYTES);
}

static void *serve_requests(void *argument)
{
    struct traffic *traffic = argument;
    struct server_thread self = {traffic, traffic->session->device};
    while (receive_request(&self))
        serve_request(&self);
    traffic->is_over = true;
    give_up_turn(&self);
    buf_free(&self.head);
    buf_free(&self.piece);
    return NULL;
}

void nbd_session_transmit(struct nbd_session *session)
{
    struct traffic traffic = {session, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    pthread_t others[THREADS - 1];
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = thread_start("nbd", serve_requests, &traffic);
    serve_requests(&traffic);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        pthread_join(others[i], NULL);
}
