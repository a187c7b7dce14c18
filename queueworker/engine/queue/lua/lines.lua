-- Keys that wait for something shared stand in a line per topic, the longest-waiting first. Only the first
-- is ever woken; when it leaves the line, it wakes the next. So a free place never wakes the fleet.

local TOPICS = 'qw:topics'
local TOPICS_OF = 'qw:places'  -- This hash has the topics of each key, so that it can leave their lines.

local function line(topic) return 'qw:line:' .. topic end

-- A failing key has a timer of its own, and must not hold up the line.
local function first_in(topic)
  for position = 0, math.huge do
    local key = redis.call('ZRANGE', line(topic), position, position)[1]
    if not key or redis.call('HEXISTS', at('sync', 'failures'), key) == 0 then return key end
  end
end

function ops.first_in() return first_in(call.topic) or false end

local function wake(topic)
  local key = first_in(topic)
  if key then add('sync', key, rank_of(key, 'event')) end
end

local function topics_of(key) return cjson.decode(redis.call('HGET', TOPICS_OF, key) or '{}') end

local function let_others_pass(key)
  for _, topic in ipairs(topics_of(key)) do wake(topic) end
end

local function stand_in_lines(key, waiters)
  local topics, staying = {}, {}
  for i, waiter in ipairs(waiters) do
    topics[i], staying[waiter.topic] = waiter.topic, true
    redis.call('SADD', TOPICS, waiter.topic)
    local was_first = first_in(waiter.topic) == key
    redis.call('ZADD', line(waiter.topic), waiter.since, key)
    if first_in(waiter.topic) == key then
      if not was_first then wake(waiter.topic) end  -- The place may have come free since it looked.
      if waiter.wakes_in then add_later('sync', key, waiter.wakes_in) end
    elseif was_first then
      wake(waiter.topic)  -- It has stepped back.
    end
  end
  for _, topic in ipairs(topics_of(key)) do
    if not staying[topic] then
      local was_first = first_in(topic) == key
      redis.call('ZREM', line(topic), key)
      if was_first then wake(topic) end
      if redis.call('EXISTS', line(topic)) == 0 then redis.call('SREM', TOPICS, topic) end
    end
  end
  if #topics > 0 then redis.call('HSET', TOPICS_OF, key, cjson.encode(topics)) else redis.call('HDEL', TOPICS_OF, key) end
end

-- A topic is a JSON list: a name, and the tags that can change its verdict.
local function wake_affected(changed)
  for _, topic in ipairs(redis.call('SMEMBERS', TOPICS)) do
    local tags = cjson.decode(topic)
    for i = 2, #tags do
      if changed[tags[i]] then
        wake(topic)
        break
      end
    end
  end
end

-- Snapshots change, their keys are added and their waiters are woken, all in this one step.
-- Outside the watcher's term, nothing changes and this gives false.
function ops.add()
  if call.fence and redis.call('GET', call.fence.key) ~= call.fence.token then return false end
  run_all(call.calls)
  for _, key in ipairs(call.keys) do
    if call.delay then add_later(call.q, key, call.delay) else add(call.q, key, rank_of(key, call.priority)) end
  end
  for _, key in ipairs(call.events or {}) do add(call.q, key, rank_of(key, 'event')) end
  if call.changed then wake_affected(call.changed) end
  return true
end
