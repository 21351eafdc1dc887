// The core alone: sessions, hooks, callbacks, adapters and the trainer. It needs only fmt.
#pragma once

#include "tenter/core/adapters/callback_factory.hpp"
#include "tenter/core/adapters/callback_to_hook.hpp"
#include "tenter/core/adapters/hook_to_callback.hpp"
#include "tenter/core/adapters/proxy_callback.hpp"
#include "tenter/core/cadence.hpp"
#include "tenter/core/callback.hpp"
#include "tenter/core/hook.hpp"
#include "tenter/core/monitored_session.hpp"
#include "tenter/core/optional_members.hpp"
#include "tenter/core/second_or_step_timer.hpp"
#include "tenter/core/session.hpp"
#include "tenter/loop/loop.hpp"
#include "tenter/loop/track.hpp"
#include "tenter/loop/track_on_host.hpp"
#include "tenter/train/trainer.hpp"
#include "tenter/version.hpp"
