/* How far the parser of a head or a small binary message got. It takes nothing from its input unless it is
 * done. */
#pragma once

enum parsed { PARSED_DONE, PARSED_NEEDS_MORE, PARSED_MALFORMED };
