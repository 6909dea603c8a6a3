/* What libstoker's files share. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "proto/packet.h"
#include "proto/stoker.pb-c.h"

/* Keeps the error for stoker_last_error, and returns its code. `path` may be NULL. */
enum stoker_result report_error(const struct error *error, const char *path);

enum stoker_result report_invalid(const char *text);

/* A copy to free(), ended by a NUL. */
char *text_of_bytes(ProtobufCBinaryData bytes);

enum { SOCKET_NAME_SIZE = sizeof((struct sockaddr_un *)0)->sun_path + 1 };

struct connection {
    int fd;
    char address[SOCKET_NAME_SIZE];
    bool is_private;
    bool interrupted; /* the last error came from the death of a process, not from the request */
    struct packet packet; /* the last one received */
};

/* `socket` is as in struct stoker_options. With no `stokerd` it starts no private daemon, and turns
 * instead to the one that a trainer of this user has. */
bool connection_open(struct connection *connection, const char *socket, const char *stokerd,
                     struct error *error);

/* After connection_close: to the same socket, or to a private daemon if it was to one. */
bool connection_reopen(struct connection *connection, const char *stokerd, struct error *error);
void connection_close(struct connection *connection);

bool connection_send(struct connection *connection, Wire__Request request, struct error *error);
bool connection_send_with(struct connection *connection, Wire__Request request, const int *fds,
                          size_t n_fds, struct error *error);

/* Waits for up to `timeout_ns`, or for ever if that is negative. An Error from the daemon becomes
 * `error`. Free the reply with reply_free. */
enum stoker_result connection_receive(struct connection *connection, int64_t timeout_ns,
                                      Wire__Reply **reply, struct error *error);
void reply_free(Wire__Reply **reply);

/* Connects to this process's private daemon, which it starts if need be. Returns the socket or -1,
 * and writes the daemon's address to `name`, of `name_size` bytes. */
int private_daemon_connect(const char *stokerd, char *name, size_t name_size, struct error *error);

/* Counts those of this user's trainers, and writes their addresses with spaces in between. */
uint32_t private_daemons_find(struct buffer *names);
