#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "lib/internal.h"

/* Sets `*absent` if no daemon is there, as opposed to one that this user may not use. */
static bool connect_to(struct connection *connection, const char *name, bool *absent,
                       struct error *error) {
    struct socket_address address;
    if (!socket_address_parse(&address, name, error))
        return false;
    memmove(connection->address, name, strlen(name) + 1);
    if ((connection->fd = socket_connect(&address)) >= 0)
        return true;
    *absent = errno == ENOENT || errno == ECONNREFUSED || errno == ENOTDIR;
    return fail(error, STOKER_ERROR_DAEMON, "cannot reach stokerd at '%s': %m; %s", name,
                errno == EACCES ? "join the socket's group (stoker), or run your own stokerd"
                                : "start it, or correct the socket's path");
}

bool connection_open(struct connection *connection, const char *socket, const char *stokerd,
                     struct error *error) {
    connection->fd = -1;
    bool absent = true;
    if (!socket || !*socket)
        socket = getenv("STOKER_SOCKET");
    if (socket && *socket)
        return connect_to(connection, socket, &absent, error);

    const char *runtime = getenv("XDG_RUNTIME_DIR");
    AUTO_FREE char *users = format_text("%s/" USER_SOCKET_NAME, runtime ? runtime : "");
    if ((runtime && connect_to(connection, users, &absent, error)) ||
        connect_to(connection, SYSTEM_SOCKET, &absent, error))
        return true;
    if (stokerd) {
        connection->is_private = true;
        return connection_reopen(connection, stokerd, error);
    }
    AUTO(buffer_free) struct buffer found = {0};
    uint32_t n_found = private_daemons_find(&found);
    if (n_found == 1)
        return connect_to(connection, (const char *)found.bytes, &absent, error);
    if (n_found > 1)
        return fail(error, STOKER_ERROR_DAEMON,
                    "%u of your trainers each have a private stokerd; give the socket of one, "
                    "whose second number is the trainer's process: %s",
                    n_found, found.bytes);
    if (absent)
        error_set(error, STOKER_ERROR_DAEMON,
                  "no stokerd is running; start one, or give the path of its socket");
    return false;
}

bool connection_reopen(struct connection *connection, const char *stokerd, struct error *error) {
    connection->interrupted = false;
    if (!connection->is_private)
        return connect_to(connection, connection->address, &(bool){false}, error);
    connection->fd =
        private_daemon_connect(stokerd, connection->address, sizeof connection->address, error);
    return connection->fd >= 0;
}

void connection_close(struct connection *connection) {
    packet_close_fds(&connection->packet);
    close_fd(&connection->fd);
}

static bool lost(const struct connection *connection, struct error *error) {
    return fail(error, STOKER_ERROR_DAEMON,
                "stokerd at '%s' stopped or closed the connection; its log may say why",
                connection->address);
}

bool connection_send(struct connection *connection, Wire__Request request, struct error *error) {
    return connection_send_with(connection, request, NULL, 0, error);
}

bool connection_send_with(struct connection *connection, Wire__Request request, const int *fds,
                          size_t n_fds, struct error *error) {
    request.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor);
    request.version = PROTOCOL_VERSION;
    AUTO_FREE uint8_t *bytes = allocate(wire__request__get_packed_size(&request), 1);
    size_t size = wire__request__pack(&request, bytes);
    enum packet_result result;
    while ((result = packet_send(connection->fd, bytes, size, fds, n_fds)) == PACKET_AGAIN)
        poll(&(struct pollfd){.fd = connection->fd, .events = POLLOUT}, 1, -1);
    if (result == PACKET_OVERSIZED)
        return fail(error, STOKER_ERROR_LIMIT,
                    "the options take over 64 KiB; shorten the transform");
    return result == PACKET_OK || lost(connection, error);
}

void reply_free(Wire__Reply **reply) {
    wire__reply__free_unpacked(*reply, NULL);
    *reply = NULL;
}

enum stoker_result connection_receive(struct connection *connection, int64_t timeout_ns,
                                      Wire__Reply **reply, struct error *error) {
    struct packet *packet = &connection->packet;
    packet_close_fds(packet);
    enum packet_result result = packet_receive(connection->fd, packet);
    if (result == PACKET_AGAIN && timeout_ns != 0) {
        struct timespec timeout = {(time_t)(timeout_ns / NS_PER_SECOND),
                                   (long)(timeout_ns % NS_PER_SECOND)};
        if (ppoll(&(struct pollfd){.fd = connection->fd, .events = POLLIN}, 1,
                  timeout_ns < 0 ? NULL : &timeout, NULL) > 0)
            result = packet_receive(connection->fd, packet);
    }
    if (result == PACKET_AGAIN)
        return STOKER_AGAIN;

    *reply = result == PACKET_OK ? wire__reply__unpack(NULL, packet->size, packet->bytes) : NULL;
    if (result == PACKET_CLOSED) {
        connection->interrupted = true;
        lost(connection, error);
    } else if (!*reply) {
        error_set(error, STOKER_ERROR_PROTOCOL, "'%s' does not answer as stokerd does",
                  connection->address);
    } else if ((*reply)->body_case == WIRE__REPLY__BODY_ERROR) {
        AUTO_FREE char *text = text_of_bytes((*reply)->error->text);
        connection->interrupted = (*reply)->error->transient;
        int32_t code = (*reply)->error->code;
        error_set(error, code < 0 ? code : STOKER_ERROR_DAEMON, "%s", text);
        reply_free(reply);
    }
    return *reply ? STOKER_OK : error->code;
}
