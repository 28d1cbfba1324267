-- What an event makes of a document. Nothing here touches Redis. docs/reference/storage.md explains the marks.
-- Each rule returns the new document; or nil if the event is stale; or nil and why it is refused.

local function nothing()
  return {
    live = false, codes = '', version = '', mark = '', newest = '', info = '', patches = {}, picks = '', bag = '',
  }
end

local function remains_of(record, live)
  local document = nothing()
  local readable, version, mark, had_patches = pcall(salvage, record)
  if readable then document.version, document.newest, document.mark = version, version, mark end
  document.live, document.damaged, document.had_patches = live, true, had_patches or not readable
  return document
end

-- What a key adds to the merged meta, and to the list of removed keys.
local function weigh(own, key, value)
  if value == 'null' then return 0, member_bytes(key, '') end
  return member_bytes(key, value or own[key]), 0
end

local function measure(document)
  if document.size then return end
  local own, size, removed = own_meta(document), 1, 0
  for key, value in pairs(own) do
    if not document.patches[key] then size = size + member_bytes(key, value) end
  end
  for key, patch in pairs(document.patches) do
    local adds, removes = weigh(own, key, patch[2])
    size, removed = size + adds, removed + removes
  end
  document.size, document.removed = size, removed
end

-- The entries that a patch changes, with false for those that it drops.
local function entries_of(document, event, version)
  local entries, explicit = {}, event.version ~= ''
  for key, value in pairs(event.patches) do
    local old = document.patches[key]
    local old_version, old_mark = unstamp(old and old[1] or '=')
    local ties = version == old_version and version ~= ''
    if not (older(version, old_version) or (ties and explicit and old_mark == '+')) then
      local mark = explicit and '' or ties and old_mark ~= '=' and '+' or '='
      local idle = value == 'null' and version == '' and not own_meta(document)[key]  -- no late event could set it
      entries[key] = not idle and {version .. mark, value}
    end
  end
  return entries
end

-- Counts the entries in, or returns why not. An earlier release may have stored more, which may still come down.
local function make_room(document, entries, limit)
  measure(document)
  local size, removed = document.size, document.removed
  for key, entry in pairs(entries) do
    local adds, removes = weigh(document.own, key, entry and entry[2])
    local added, was_removed = weigh(document.own, key, document.patches[key] and document.patches[key][2])
    size, removed = size + adds - added, removed + removes - was_removed
  end
  if size > math.max(limit, document.size) then return {'meta', size} end
  if removed > math.max(limit, document.removed) then return {'removed', removed} end
  document.size, document.removed = size, removed
end

-- Its work is that of the keys that it names. Only a document near the limit is measured, and that once.
local function patch(document, event, limit)
  if document.damaged then return nil, {'damaged', 0} end
  local version = event.version ~= '' and event.version or document.newest
  if older(version, document.version) or (version == '' and not document.live) then return nil end
  local readable, entries = pcall(entries_of, document, event, version)
  local refusal
  document.at_most = (document.at_most or math.huge) + #event.packed
  if readable and (document.size or document.at_most > limit) then
    readable, refusal = pcall(make_room, document, entries, limit)
  end
  if not readable or refusal then return nil, readable and refusal or {'damaged', 0} end
  for key, entry in pairs(entries) do document.patches[key] = entry or nil end
  if older(document.newest, version) then document.newest = version end
  document.packed = nil
  return document
end

local function delete(document, event)
  local explicit = event.version ~= ''
  local left = nothing()
  left.version = explicit and event.version or document.newest
  if older(left.version, document.version) then return nil end
  -- A row that is deleted and inserted at one moment has one version for both, so the first upsert of it still counts.
  local was_open = not document.live and document.mark == '=' and document.version == left.version
  if explicit and (was_open or older(document.newest, left.version)) then left.mark = '=' end
  left.newest = older(left.version, document.newest) and document.newest or left.version
  for key, entry in pairs(document.patches) do
    if older(left.version, (unstamp(entry[1]))) then left.patches[key] = entry end
  end
  return left
end

-- Whether an upsert has no news of a key: it gives the value that the document came with last time.
local function leaves_alone(document, event, key, stamp)
  local readable, before = pcall(own_meta, document)
  if not readable then return true end
  -- Format 1 read no meta from a file, so a key that is new since then is no decision of the file's author.
  return own_meta(event)[key] == before[key] or (stamp == '' and not before[key])
end

local function upsert(document, event, limit, keeps_patches)
  local explicit = event.version ~= ''
  local is_repeat = explicit and event.version == document.version and document.mark ~= '='
  if explicit and older(event.version, document.version) then return nil end
  if is_repeat and (document.mark == '+' or not document.live) then return nil end
  if not explicit and document.newest ~= '' then event.version, event.mark, event.packed = document.newest, '+', nil end
  event.live, event.newest = true, older(event.version, document.newest) and document.newest or event.version
  for key, entry in pairs(document.patches) do
    local version, mark = unstamp(entry[1])
    local ties = explicit and version == event.version
    local outranks = older(event.version, version) or (ties and (is_repeat or mark ~= ''))
    if outranks or ((ties or keeps_patches) and leaves_alone(document, event, key, entry[1])) then
      if pcall(cjson.decode, entry[2]) then
        event.patches[key], event.packed = {entry[1] == '' and '=' or entry[1], entry[2]}, nil
      else
        event.lost_patches = true
      end
    end
  end
  if document.picks ~= '' and pcall(read_picks, document.picks) then event.picks, event.packed = document.picks, nil end
  if next(event.patches) then
    measure(event)
    local before = pcall(measure, document) and document.size or 0
    if event.size > math.max(limit, before) then return nil, {'meta', event.size} end
  end
  event.lost_patches = event.lost_patches or document.had_patches
  return event
end
