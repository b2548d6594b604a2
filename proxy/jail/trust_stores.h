/* The certificates of a PEM file, in the formats of clients that do not read one. */
#pragma once

#include "keygate/base/error.h"

/* A JKS file with the usual password. */
MUST_USE bool trust_write_for_java(const char *pem, const char *path, struct error *error);
/* An NSS database, as Chromium reads from ~/.pki/nssdb. */
MUST_USE bool trust_write_for_nss(const char *pem, const char *folder, struct error *error);
