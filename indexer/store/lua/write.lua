#!lua
-- One shard's part of a batch: its changes, a change-log entry and the Kafka positions, all or nothing.
-- The first line makes a full Redis refuse the script before it starts, since scripts do not roll back.
-- ARGV: the batch as JSON; each change's kind, span and offset, packed; then each one's id and record.
local documents, state, log, absent, expiries = unpack(KEYS)
local batch = cjson.decode(ARGV[1])
local HEADER = '<HBI4I4'
local UPSERT, PATCH, DELETE, REFUSAL = 0, 1, 2, 3
local STALE = 4

-- Versions are decimal text, because Lua's numbers stop being exact at 2^53.
local function older(a, b)
  return #a < #b or (#a == #b and a < b)
end

local function split(record)
  local codes, version, info, patches, at = struct.unpack(HEADER, record)
  local parts = {}
  for i, size in ipairs({codes, version, info, patches}) do
    parts[i] = record:sub(at, at + size - 1)
    at = at + size
  end
  return parts[1], parts[2], parts[3], parts[4] == '' and {} or cjson.decode(parts[4]), record:sub(at)
end

-- With no version and no patch, there is nothing to compare or to keep.
local function is_plain(record)
  local _, version, _, patches = struct.unpack(HEADER, record)
  return version == 0 and patches == 0
end

local function join(codes, version, info, patches, bag)
  patches = next(patches) and cjson.encode(patches) or ''
  return struct.pack(HEADER, #codes, #version, #info, #patches) .. codes .. version .. info .. patches .. bag
end

local now = tonumber(redis.call('TIME')[1])
local any_absent = redis.call('EXISTS', absent) == 1

-- What is known of an id that is not live: a delete's version, or patches that came before their document.
local function remember(id, version, patches)
  if version == '' and not next(patches) then return end
  redis.call('HSET', absent, id, join('', version, '', patches, ''))
  redis.call('ZADD', expiries, now + batch.memory_seconds, id)
  any_absent = true
end

-- Returns the outcome, and whether a replica would see a difference.
local function apply(kind, id, record)
  local remembered = any_absent and redis.call('HGET', absent, id)
  if kind == UPSERT and not remembered and redis.call('HSETNX', documents, id, record) == 1 then return kind, true end
  local live = redis.call('HGET', documents, id)
  local stored = live or remembered
  if kind == UPSERT and live and is_plain(live) and is_plain(record) then
    redis.call('HSET', documents, id, record)
    return kind, true
  end
  local codes, version, info, changes, bag = split(record)
  local old_codes, old_version, old_info, patches, old_bag = '', '', '', {}, ''
  if stored then old_codes, old_version, old_info, patches, old_bag = split(stored) end
  if version == '' then  -- it ties with the newest event so far, and wins by being later
    version = old_version
    for _, patch in pairs(patches) do
      if older(version, patch[1]) then version = patch[1] end
    end
  end
  if older(version, old_version) then return STALE, false end
  if kind == PATCH then
    if not live and version == '' then return STALE, false end
    for key, value in pairs(changes) do
      if not (patches[key] and older(version, patches[key][1])) then patches[key] = {version, value} end
    end
    if live then
      redis.call('HSET', documents, id, join(old_codes, old_version, old_info, patches, old_bag))
    else
      remember(id, old_version, patches)
    end
    return kind, live
  end
  for key, patch in pairs(patches) do
    if not older(version, patch[1]) then patches[key] = nil end
  end
  if kind == DELETE then
    redis.call('HDEL', documents, id)
    remember(id, version, patches)
    return kind, live
  end
  redis.call('HSET', documents, id, join(codes, version, info, patches, bag))
  if not live then
    redis.call('HDEL', absent, id)
    redis.call('ZREM', expiries, id)
  end
  return kind, true
end

local positions = {}
for i, span in ipairs(batch.spans) do
  local position = tonumber(redis.call('HGET', state, span.field) or 0)
  if position < tonumber(span.start) or redis.call('HGET', state, span.topic_field) ~= span.topic_id then
    return false
  end
  positions[i] = position
end

local outcomes, changed = {0, 0, 0, 0, 0}, {}
local kind, span, offset, at = nil, nil, nil, 1
for i = 3, #ARGV, 2 do
  kind, span, offset, at = struct.unpack('<BHd', ARGV[2], at)
  if span == 0 or offset >= positions[span] then
    local id, outcome, visible = ARGV[i], kind, false
    if kind ~= REFUSAL then outcome, visible = apply(kind, id, ARGV[i + 1]) end
    outcomes[outcome + 1] = outcomes[outcome + 1] + 1
    if visible then changed[#changed + 1] = struct.pack('<Hc0', #id, id) end
  end
end

if #changed > 0 then
  local previous = redis.call('HGET', state, 'head') or '0-0'
  local head = string.format('%d-%s', tonumber(previous:match('%d+')) + 1, batch.token)
  redis.call('XADD', log, 'MAXLEN', '~', batch.log_length, head,
    'after', previous, 'published', batch.published, 'ids', table.concat(changed))
  redis.call('HSET', state, 'head', head)
  redis.call('HINCRBY', state, 'changes', #changed)
end
if outcomes[REFUSAL + 1] > 0 then redis.call('HINCRBY', state, 'refused', outcomes[REFUSAL + 1]) end
for i, span in ipairs(batch.spans) do
  if positions[i] < tonumber(span['end']) then redis.call('HSET', state, span.field, span['end']) end
end

if any_absent then
  local expired = redis.call('ZRANGE', expiries, 0, now - 1, 'BYSCORE', 'LIMIT', 0, 1000)
  if #expired > 0 then
    redis.call('HDEL', absent, unpack(expired))
    redis.call('ZREM', expiries, unpack(expired))
  end
end
return outcomes
