#include "proto/packet.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"

union descriptor_space {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(PACKET_MAX_FDS * sizeof(int))];
};

enum packet_result packet_send(int socket, const void *bytes, size_t size, const int *fds,
                               size_t n_fds) {
    if (size > PACKET_MAX_SIZE || n_fds > PACKET_MAX_FDS)
        return PACKET_OVERSIZED;
    union descriptor_space space = {0};
    struct iovec body = {(void *)bytes, size};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    if (n_fds) {
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
        space.aligned = (struct cmsghdr){.cmsg_len = CMSG_LEN(n_fds * sizeof(int)),
                                         .cmsg_level = SOL_SOCKET,
                                         .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&space.aligned), fds, n_fds * sizeof(int));
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0)
        return PACKET_OK;
    return errno == EAGAIN ? PACKET_AGAIN : PACKET_CLOSED;
}

enum packet_result packet_receive(int socket, struct packet *packet) {
    union descriptor_space space;
    struct iovec body = {packet->bytes, sizeof packet->bytes};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    packet->size = packet->n_fds = 0;
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (size < 0)
        return errno == EAGAIN ? PACKET_AGAIN : PACKET_CLOSED;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        packet->n_fds = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(packet->fds, CMSG_DATA(header), packet->n_fds * sizeof(int));
    }
    if (size == 0 || message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        packet_close_fds(packet);
        return size ? PACKET_OVERSIZED : PACKET_CLOSED;
    }
    packet->size = size;
    return PACKET_OK;
}

int packet_take_fd(struct packet *packet, size_t index) {
    return index < packet->n_fds ? take_fd(&packet->fds[index]) : -1;
}

void packet_close_fds(struct packet *packet) {
    while (packet->n_fds)
        close_fd(&packet->fds[--packet->n_fds]);
}

bool socket_address_parse(struct socket_address *address, const char *name, struct error *error) {
    size_t length = strlen(name);
    if (length == 0 || length >= sizeof address->un.sun_path)
        return fail(error, STOKER_ERROR_INVALID,
                    "the socket path '%s' must have 1 to %zu bytes; choose another", name,
                    sizeof address->un.sun_path - 1);
    *address = (struct socket_address){.un.sun_family = AF_UNIX,
                                       .size = offsetof(struct sockaddr_un, sun_path) + length};
    memcpy(address->un.sun_path, name, length);
    if (name[0] == '@')
        address->un.sun_path[0] = '\0';
    return true;
}

int socket_connect(const struct socket_address *address) {
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address->un, address->size) < 0)
        return -1;
    return take_fd(&fd);
}

bool socket_peer(int fd, struct ucred *peer) {
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) == 0;
}
