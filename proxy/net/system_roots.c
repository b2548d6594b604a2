#include "keygate/net/system_roots.h"

#include "keygate/os/file.h"
#include "keygate/os/notice.h"

#include <openssl/x509.h>

const char *const system_roots_files[] = {
    "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL */
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* the same, before Fedora 44 */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",                                 /* Alpine */
    NULL,
};

/* False, with nothing added, unless the file holds a certificate. */
static bool add_file(const char *path, struct buffer *out)
{
    static const char mark[] = "-----BEGIN CERTIFICATE-----";
    struct error error;
    size_t start = out->len;
    bool is_read = file_read(path, out, &error);
    if (!is_read && file_exists(path))
        notice("warning: %s, so the bundle may lack some of this system's CA roots", error.text);
    struct slice added = slice_from(buffer_slice(out), start);
    if (!is_read || added.len == 0 || !memmem(added.ptr, added.len, mark, sizeof mark - 1)) {
        buffer_truncate(out, start);
        return false;
    }
    if (!slice_ends_with(added, SLICE("\n")))
        buffer_add_byte(out, '\n');
    return true;
}

void system_roots_read(struct buffer *out)
{
    bool found = add_file(X509_get_default_cert_file(), out);
    for (const char *const *file = system_roots_files; *file && !found; file++)
        found = add_file(*file, out);
    if (!found)
        notice(
            "warning: this system's CA roots were not found, so sandboxes will trust only keygate's CA, and "
            "their tunnels will fail; install the package ca-certificates, or put the roots in %s",
            X509_get_default_cert_file());
}
