-- Records as tables. A stored one may be damaged, so whatever reads it raises, and is called through pcall.
local HEADER, HEADER_BYTES = '<HBI4I4', 11

-- Versions are decimal text, because Lua's numbers stop being exact at 2^53.
local function older(a, b)
  return #a < #b or (#a == #b and a < b)
end

-- A version and its mark, from the text that is stored.
local function unstamp(stamp)
  local version, mark = stamp:match('^(%d*)([+=]?)$')
  return assert(version), mark
end

-- With no version, patch or pick, there is nothing to compare or to keep.
local function is_plain(record)
  if #record < HEADER_BYTES then return false end
  local _, version, _, patches = struct.unpack(HEADER, record)
  return version == 0 and patches == 0
end

local function split(record)
  local codes, stamp, info, patches, at = struct.unpack(HEADER, record)
  local stamp_at = at + codes
  local info_at = stamp_at + stamp
  local patches_at = info_at + info
  local bag_at = patches_at + patches
  assert(bag_at <= #record + 1)
  local version, mark = unstamp(record:sub(stamp_at, info_at - 1))
  local patched, picks = '', ''
  if patches > 0 then patched, picks = record:sub(patches_at, bag_at - 1):match('^(%Z*)%z?(.*)$') end
  return {
    codes = record:sub(at, stamp_at - 1), version = version, mark = mark, info = record:sub(info_at, patches_at - 1),
    patches = patched == '' and {} or cjson.decode(patched), picks = picks, bag = record:sub(bag_at),
  }
end

-- `newest` is the highest version of the document or of any patch. Its merged meta takes `at_most` so many bytes.
local function read_stored(record, live)
  local document = split(record)
  document.live, document.newest, document.at_most = live, document.version, #record - #document.bag
  for key, patch in pairs(document.patches) do
    assert(type(key) == 'string' and #patch == 2 and type(patch[2]) == 'string')
    local version = unstamp(patch[1])
    if older(document.newest, version) then document.newest = version end
  end
  return document
end

local function digest_of(record)
  if #record < HEADER_BYTES then return nil end
  local codes, stamp, info, patches, at = struct.unpack(HEADER, record)
  at = at + codes + stamp + info + patches
  return record:sub(at, at + 7)
end

-- What a damaged record may still tell: its version, that version's mark, and whether it had patches.
local function salvage(record)
  local codes, stamp, _, patches, at = struct.unpack(HEADER, record)
  assert(at + codes + stamp <= #record)
  local version, mark = unstamp(record:sub(at + codes, at + codes + stamp - 1))
  return version, mark, patches > 0
end

local function join(document)
  local stamp = document.version .. document.mark
  local patches = next(document.patches) and cjson.encode(document.patches) or ''
  if document.picks ~= '' then patches = patches .. '\0' .. document.picks end
  local header = struct.pack(HEADER, #document.codes, #stamp, #document.info, #patches)
  return header .. document.codes .. stamp .. document.info .. patches .. document.bag
end

local function after_string(json, at)
  repeat
    at = json:find('["\\]', at + 1)
    local escapes = json:sub(at, at) == '\\'
    if escapes then at = at + 1 end
  until not escapes
  return at + 1
end

local function after_value(json, at)
  local depth = 0
  while true do
    at = json:find('[%[%]{}",]', at)
    local found = json:sub(at, at)
    if found == '"' then
      at = after_string(json, at)
    elseif found == '[' or found == '{' then
      depth, at = depth + 1, at + 1
    elseif depth == 0 then
      return at
    else
      depth, at = found == ',' and depth or depth - 1, at + 1
    end
  end
end

-- The values of a compact JSON object, each as its own text: cjson would round numbers and change sizes.
local function members(json)
  local found, at = {}, 2
  while at < #json do
    local colon = after_string(json, at)
    local stop = after_value(json, colon + 1)
    found[cjson.decode(json:sub(at, colon - 1))], at = json:sub(colon + 1, stop - 1), stop + 1
  end
  return found
end

-- The meta that the document came with, before any patch.
local function own_meta(document)
  document.own = document.own or members(members(document.info).meta or '{}')
  return document.own
end

-- What a key and its value add to compact JSON, with the colon and the comma.
local function member_bytes(key, value)
  if not value then return 0 end
  local _, escaped = key:gsub('[%z\1-\31"\\]', '')
  local _, long = key:gsub('[%z\1-\7\11\14-\31]', '')
  return #key + escaped + 4 * long + #value + 4
end
