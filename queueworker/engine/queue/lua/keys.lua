-- These structures hold the life of a key in queue q.
--
--   delayed  zset  key -> due time
--   waiting  zset  key -> rank; the lowest runs first
--   owner    hash  key -> the job that carries it, or the Node write that it waits for
--   dirty    hash  key -> rank, if it was added again while owned
--   held     hash  key -> why, and since when, its runs have ended without getting anywhere
--
-- Invariants: a key is never both waiting and owned, nor both waiting and delayed; only an owned key
-- is dirty; every owner is a job with a lease, or a write in a mailbox.

local FIRST_BACKOFF = 5
-- A rank is the time of the add, in one of three bands. Keys about the whole cluster have no slash.
local BAND = {cluster = -1e13, event = 0, resync = 1e13}

local function at(q, part) return 'qw:' .. q .. ':' .. part end
local function count(q, what) redis.call('HINCRBY', at(q, 'counts'), what, 1) end

local function rank_of(key, priority)
  return now + BAND[string.find(key, '/', 1, true) and priority or 'cluster']
end

local function make_waiting(q, key, rank)
  redis.call('ZREM', at(q, 'delayed'), key)
  redis.call('ZADD', at(q, 'since'), 'NX', now, key)
  return redis.call('ZADD', at(q, 'waiting'), 'LT', rank, key) == 1
end

local function add(q, key, rank)
  local new
  if redis.call('HEXISTS', at(q, 'owner'), key) == 1 then
    local earlier = tonumber(redis.call('HGET', at(q, 'dirty'), key))
    redis.call('HSET', at(q, 'dirty'), key, math.min(rank, earlier or rank))
    new = not (earlier or redis.call('ZSCORE', at(q, 'since'), key))
  else
    new = make_waiting(q, key, rank)
  end
  count(q, new and 'adds' or 'deduplicated')
end

-- Of several times, the earliest wins.
local function add_later(q, key, delay)
  if not redis.call('ZSCORE', at(q, 'waiting'), key) then
    redis.call('ZADD', at(q, 'delayed'), 'LT', now + delay, key)
  end
end

local function requeue(q, key)
  redis.call('HDEL', at(q, 'attempts'), key)
  add(q, key, rank_of(key, 'event'))
end

-- With a rank, the key did not get its run and keeps its place.
local function disown(q, key, rank)
  redis.call('HDEL', at(q, 'owner'), key)
  local dirty = tonumber(redis.call('HGET', at(q, 'dirty'), key))
  if dirty then redis.call('HDEL', at(q, 'dirty'), key) end
  if dirty or rank then make_waiting(q, key, math.min(dirty or rank, rank or dirty)) end
end

local function failure_of(q, key)
  return cjson.decode(redis.call('HGET', at(q, 'failures'), key) or '{}')
end

local function conclude(q, key, outcome)
  local after = outcome.after
  if outcome.reason then
    local since = cjson.decode(redis.call('HGET', at(q, 'held'), key) or '{}').since or now
    redis.call('HSET', at(q, 'held'), key, cjson.encode({reason = outcome.reason, since = since}))
  else
    redis.call('HDEL', at(q, 'held'), key)
  end
  if outcome.kind == 'done' then
    redis.call('HDEL', at(q, 'attempts'), key)
    local job = failure_of(q, key).job
    if job then
      rq.clear_failure(q, job)
      redis.call('HDEL', at(q, 'failures'), key)
    end
  elseif outcome.kind ~= 'postponed' then
    local attempts = redis.call('HINCRBY', at(q, 'attempts'), key, 1)
    local backoff = math.min(FIRST_BACKOFF * 2 ^ math.min(attempts - 1, 40), call.max_backoff)
    after = math.max(math.min(backoff, after or backoff), outcome.at_least)
    count(q, 'retries')
    if outcome.kind == 'failed' then
      local earlier = failure_of(q, key)
      redis.call('HSET', at(q, 'failures'), key, cjson.encode({
        job = rq.show_failure(q, earlier.job, key, outcome.trace),
        error = outcome.error, status = outcome.status, attempts = attempts, since = earlier.since or now}))
    end
  end
  count(q, 'runs')
  disown(q, key)
  if after then add_later(q, key, after) end
end

function ops.requeue()
  for _, key in ipairs(call.keys) do requeue(call.q, key) end
  return true
end
