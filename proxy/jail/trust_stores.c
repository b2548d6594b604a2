#include "trust_stores.h"
#include "tree.h"

#include "keygate/base/encoding.h"

#include <openssl/evp.h>
#include <openssl/x509.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>

/* Without parsing it, which for a system's bundle would take longer than the rest of the start. */
static bool take_certificate(struct slice *rest, struct buffer *der)
{
    struct buffer digits = { 0 };
    *rest = slice_from(*rest, slice_find(*rest, SLICE("-----BEGIN CERTIFICATE-----")));
    slice_next(rest, '\n');
    while (rest->len > 0 && rest->ptr[0] != '-')
        buffer_add(&digits, slice_first_line(slice_next(rest, '\n')));
    buffer_truncate(der, 0);
    bool ok = digits.len > 0 && base64_decode(buffer_slice(&digits), der);
    buffer_free(&digits);
    return ok;
}

static void add_number(struct buffer *out, uint64_t number, unsigned width)
{
    while (width-- > 0)
        buffer_add_byte(out, (char)(number >> 8 * width));
}

static void add_counted(struct buffer *out, struct slice bytes, unsigned width)
{
    add_number(out, bytes.len, width);
    buffer_add(out, bytes);
}

static void add_digest(struct buffer *out, struct slice bytes, const EVP_MD *kind)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    out->failed |= !EVP_Digest(bytes.ptr, bytes.len, digest, &len, kind, NULL);
    buffer_add(out, (struct slice){ (const char *)digest, len });
}

/* The file ends with the SHA-1 of its password in UTF-16, a fixed phrase, and all that came before. */
bool trust_write_for_java(const char *pem, const char *path, struct error *error)
{
    enum { VERSION = 2, TRUSTED_CERTIFICATE = 2 };
    const struct slice key = SLICE("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite");
    struct buffer text = { 0 }, der = { 0 }, entries = { 0 }, file = { 0 };
    unsigned count = 0;
    bool ok = file_read(pem, &text, error);
    for (struct slice rest = buffer_slice(&text); take_certificate(&rest, &der);) {
        char alias[16];
        snprintf(alias, sizeof alias, "ca%u", count++);
        add_number(&entries, TRUSTED_CERTIFICATE, 4);
        add_counted(&entries, slice_of(alias), 2);
        add_number(&entries, 0, 8); /* when it was added */
        add_counted(&entries, SLICE("X.509"), 2);
        add_counted(&entries, buffer_slice(&der), 4);
    }
    buffer_add(&file, key);
    buffer_add(&file, SLICE("\xfe\xed\xfe\xed"));
    add_number(&file, VERSION, 4);
    add_number(&file, count, 4);
    buffer_add(&file, buffer_slice(&entries));
    add_digest(&file, buffer_slice(&file), EVP_sha1());
    ok = ok && tree_write(path, slice_from(buffer_slice(&file), key.len), S_IRUSR, error);
    buffer_free(&text);
    buffer_free(&der);
    buffer_free(&entries);
    buffer_free(&file);
    return ok;
}

/*
 * A row is a PKCS #11 object, and each column an attribute, named by its number: class, token, private,
 * label, value, certificate type, issuer, serial number, subject, id, modifiable; and NSS's trust for
 * servers, clients, code and mail, step-up, and the certificate's SHA-1. A certificate takes one object, and
 * the trust in it another.
 */
static const char nss_table[] =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
    "CREATE TABLE nssPublic (id PRIMARY KEY UNIQUE ON CONFLICT ABORT, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, a170,"
    " ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, ace5363b5);";
static const char nss_rows[] =
    "INSERT INTO nssPublic VALUES"
    " (2 * ?6, x'00000001', x'01', x'00', CAST('keygate ' || ?6 AS BLOB), ?1, x'00000000', ?2, ?3, ?4, ?5, x'01',"
    "  NULL, NULL, NULL, NULL, NULL, NULL, NULL),"
    " (2 * ?6 + 1, x'ce534353', x'01', x'00', x'a5005a', NULL, NULL, ?2, ?3, NULL, NULL, x'01',"
    "  x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00', ?5, NULL)";

static void free_encoded(void *bytes)
{
    OPENSSL_free(bytes);
}

static bool insert_certificate(sqlite3 *database, struct slice der, int number)
{
    const unsigned char *cursor = (const unsigned char *)der.ptr;
    X509 *certificate = d2i_X509(NULL, &cursor, (long)der.len);
    sqlite3_stmt *insert = NULL;
    struct buffer digest = { 0 };
    add_digest(&digest, der, EVP_sha1());
    bool ok = certificate && sqlite3_prepare_v2(database, nss_rows, -1, &insert, NULL) == SQLITE_OK;
    if (ok) {
        unsigned char *parts[3] = { 0 };
        const int lens[] = { i2d_X509_NAME(X509_get_issuer_name(certificate), &parts[0]),
                             i2d_ASN1_INTEGER(X509_get0_serialNumber(certificate), &parts[1]),
                             i2d_X509_NAME(X509_get_subject_name(certificate), &parts[2]) };
        sqlite3_bind_blob(insert, 1, der.ptr, (int)der.len, SQLITE_STATIC);
        for (int i = 0; i < 3; i++)
            sqlite3_bind_blob(insert, 2 + i, parts[i], lens[i] > 0 ? lens[i] : 0, free_encoded);
        sqlite3_bind_blob(insert, 5, buffer_slice(&digest).ptr, (int)digest.len, SQLITE_STATIC);
        sqlite3_bind_int(insert, 6, number);
        ok = sqlite3_step(insert) == SQLITE_DONE;
    }
    sqlite3_finalize(insert);
    X509_free(certificate);
    buffer_free(&digest);
    return ok;
}

bool trust_write_for_nss(const char *pem, const char *folder, struct error *error)
{
    struct file_path path = file_path_join(folder, "cert9.db");
    struct buffer text = { 0 }, der = { 0 };
    sqlite3 *database = NULL;
    if (!folder_make(folder, S_IRWXU, error) || !file_read(pem, &text, error)) {
        buffer_free(&text);
        return false;
    }
    bool ok = sqlite3_open(path.text, &database) == SQLITE_OK &&
              sqlite3_exec(database, nss_table, NULL, NULL, NULL) == SQLITE_OK;
    struct slice rest = buffer_slice(&text);
    for (int number = 1; ok && take_certificate(&rest, &der); number++)
        ok = insert_certificate(database, buffer_slice(&der), number);
    ok = ok || FAIL(error, "cannot write %s: %s", path.text, sqlite3_errmsg(database));
    sqlite3_close(database);
    buffer_free(&text);
    buffer_free(&der);
    return ok;
}
