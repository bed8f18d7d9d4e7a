// Takes the place of NeoGraph's header of this name, for the reason that graph/types.h gives.
// `store.h` includes it, and uses only `json`.
#pragma once

#include <neograph/json.h>
