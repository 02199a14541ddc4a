// Sockets: Aeron opens and closes them, and the hook turns on the offloads that the kernel has.
#include <errno.h>
#include <fcntl.h>
#include <netinet/udp.h>
#include <string.h>

#include "aeron_alloc.h"
#include "hook.h"

static bool set_udp_option(int fd, int option, int value)
{
    return 0 == setsockopt(fd, SOL_UDP, option, &value, sizeof(value));
}

static int open_socket(
    aeron_udp_channel_transport_t *transport, struct sockaddr_storage *bind_address,
    struct sockaddr_storage *multicast_interface, struct sockaddr_storage *connect_address,
    aeron_udp_channel_transport_params_t *params, aeron_driver_context_t *context,
    aeron_udp_channel_transport_affinity_t affinity)
{
    if (aeron_udp_channel_transport_init(
        transport, bind_address, multicast_interface, connect_address, params, context, affinity) < 0)
    {
        return -1;
    }
    if (aeron_alloc(&transport->bindings_clientd, sizeof(skein_socket_t)) < 0)
    {
        aeron_udp_channel_transport_close(transport);
        return -1;
    }
    // A child process that inherited a socket would keep its port bound after this one has gone.
    fcntl(transport->fd, F_SETFD, FD_CLOEXEC);
    fcntl(transport->recv_fd, F_SETFD, FD_CLOEXEC);

    skein_socket_t *socket = transport->bindings_clientd;
    socket->hook = (skein_hook_t *)context->udp_channel_transport_bindings;
    socket->affinity = affinity;
    if (!socket->hook->offload)
    {
        return 0;
    }

    bool refused = false;
    if (AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_SENDER == affinity)
    {
        // A kernel without the option would ignore it on a send, and emit one huge datagram. Ask first.
        socket->segments = set_udp_option(transport->fd, UDP_SEGMENT, 0);
        refused = !socket->segments;
    }
    else if (!params->is_media_timestamping) // coalesced datagrams would share one time stamp
    {
        refused = !set_udp_option(transport->recv_fd, UDP_GRO, 1);
        socket->coalesces = !refused && AERON_UDP_CHANNEL_TRANSPORT_AFFINITY_RECEIVER == affinity;
    }
    if (refused)
    {
        skein_count(&socket->hook->refusals);
    }
    return 0;
}

// Aeron may close a transport twice, or one that never opened.
static int close_socket(aeron_udp_channel_transport_t *transport)
{
    skein_socket_t *socket = transport->bindings_clientd;
    if (NULL != socket)
    {
        skein_forget_ready(socket->hook, transport);
        aeron_free(socket);
        transport->bindings_clientd = NULL;
    }
    return aeron_udp_channel_transport_close(transport);
}

skein_address_t skein_address(const struct sockaddr_storage *address)
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    const bool is_v4 = AF_INET == address->ss_family;
    skein_address_t plain = { .port = ntohs(is_v4 ? v4->sin_port : v6->sin6_port) };
    memcpy(plain.host, is_v4 ? (const void *)&v4->sin_addr : &v6->sin6_addr, is_v4 ? 4 : 16);
    return plain;
}

// A connected socket reports "port unreachable" once, to whichever send or read comes next.
void skein_note_refused(aeron_udp_channel_transport_t *transport, int error)
{
    const skein_socket_t *socket = transport->bindings_clientd;
    if (ECONNREFUSED != error || NULL == socket || NULL == transport->connected_address)
    {
        return;
    }
    const skein_address_t peer = skein_address(transport->connected_address);
    for (size_t i = 0; i < SKEIN_MAX_WATCHED; i++)
    {
        skein_watched_t *watched = &socket->hook->watched[i];
        watched->refused += 0 == memcmp(&peer, &watched->address, sizeof(peer));
    }
}

void skein_install_transport(skein_hook_t *hook, aeron_driver_context_t *context)
{
    hook->bindings = *aeron_udp_channel_transport_bindings_load_media("default");
    hook->bindings.init_func = open_socket;
    hook->bindings.close_func = close_socket;
    hook->bindings.send_func = skein_transport_send;
    hook->bindings.recvmmsg_func = skein_transport_receive;
    hook->bindings.meta_info.name = "skein";
    aeron_driver_context_set_udp_channel_transport_bindings(context, &hook->bindings);
}
