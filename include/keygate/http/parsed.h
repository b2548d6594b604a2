/* How far a parser of a small binary message got. It takes nothing from its input unless it is done. */
#pragma once

enum parsed { PARSED_DONE, PARSED_NEEDS_MORE, PARSED_MALFORMED };
